"""A shell, a file editor and a browser for each rollout."""
