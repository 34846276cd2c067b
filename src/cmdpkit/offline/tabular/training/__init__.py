"""From the training rows to an ordered path of candidate policies."""
