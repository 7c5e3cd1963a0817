"""Applies a harness between an agent and its model. Start at `harnessed_model.py`."""
