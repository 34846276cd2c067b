"""The best policy that takes one action in each state: a tree of restrictions, and the bound at each node."""
