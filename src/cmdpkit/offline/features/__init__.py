"""Logs whose situation is many columns: a tree of rules, and a doubly robust certificate."""
