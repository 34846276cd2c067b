"""A job's policy in use: its decisions, its trials and its comparisons."""
