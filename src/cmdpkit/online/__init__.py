"""Learning from the learner's own episodes."""
