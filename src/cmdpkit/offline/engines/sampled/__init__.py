"""DPDL's Algorithm 1: stochastic mirror descent and ascent, one row of the log to a step."""
