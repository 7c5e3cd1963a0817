"""A proposer reads failed rollouts of train cases, and returns an edit."""
