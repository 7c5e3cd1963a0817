"""Runs rollouts on a Ray cluster."""
