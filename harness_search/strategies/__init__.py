"""Strategies decide what to run and what to keep. They do no I/O."""
