"""Markov chains and a known model: solving, valuing a policy and simulating. All solvers share these."""
