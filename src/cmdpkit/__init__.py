"""Solve constrained Markov decision processes from a model or a log, with a certificate."""
