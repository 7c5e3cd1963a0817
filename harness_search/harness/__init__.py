"""What a harness holds, how it is stored and edited, and the step that applies it."""
