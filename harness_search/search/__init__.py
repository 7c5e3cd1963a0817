"""The driver, which connects a strategy with a proposer and a run."""
