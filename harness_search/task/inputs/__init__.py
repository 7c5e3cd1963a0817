"""Reads what users bring: tasks, cases and logs."""
