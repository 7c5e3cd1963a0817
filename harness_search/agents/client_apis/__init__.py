"""The HTTP APIs that a user's own agent speaks, read into and written from one form."""
