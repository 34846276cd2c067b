"""What is fitted to a log with features: scales, the behaviour, and each signal's Q."""
