"""Learning from a log, and certificates that rest on it."""
