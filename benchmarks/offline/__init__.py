"""Studies and timings of learning from a log."""
