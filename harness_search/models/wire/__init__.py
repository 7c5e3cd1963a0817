"""Requests and replies as servers need and send them, and the fixes for their faults."""
