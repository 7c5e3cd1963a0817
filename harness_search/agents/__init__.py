"""An agent owns the loop and runs the tools. A rollout is one agent on one case."""
