"""Studies and timings of online learning."""
