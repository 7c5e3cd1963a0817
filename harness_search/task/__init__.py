"""A workflow: its cases, its grade, and its side of a rollout."""
