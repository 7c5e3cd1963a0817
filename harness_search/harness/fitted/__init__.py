"""The parts of a harness that learn from its bank. Each is fitted on first use."""
