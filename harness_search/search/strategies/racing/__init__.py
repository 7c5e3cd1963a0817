"""The default strategy. Start at `strategy.py`."""
