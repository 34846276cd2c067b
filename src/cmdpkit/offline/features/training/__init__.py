"""Learning a tree of rules."""
