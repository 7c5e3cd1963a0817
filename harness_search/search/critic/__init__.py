"""The checks that an edit passes before a rollout is paid for. Start at `review.py`."""
