"""One search or evaluation: its journal, limits, workers and results."""
