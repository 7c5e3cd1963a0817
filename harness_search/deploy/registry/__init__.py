"""Versions of a harness, the evidence for each, and which one is live where."""
