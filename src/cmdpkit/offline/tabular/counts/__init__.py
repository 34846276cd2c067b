"""The counts of a log with labelled states, and estimates made from them."""
