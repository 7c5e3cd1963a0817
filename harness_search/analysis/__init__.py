"""Checks, experiments and reports."""
