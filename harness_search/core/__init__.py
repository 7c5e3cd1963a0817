"""Frozen data and pure functions."""
