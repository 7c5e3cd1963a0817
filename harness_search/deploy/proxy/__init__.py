"""`proxy`: a harness between an agent that is not ours and its model."""
