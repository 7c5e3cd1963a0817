# Put a text in "quotes" if it holds a colon or a #.
summary:        # the change, in a few words
failure_class:  # tool_use, instruction_following, knowledge, long_context or planning
prediction:     # which failures should go away, and why
no_more_edits: false  # true ends the search, after this edit if there is one
