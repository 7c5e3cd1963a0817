"""Generated code: read as text, and run in a sandbox."""
