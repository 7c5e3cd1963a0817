"""Runs a model in this process, on the CPU."""
