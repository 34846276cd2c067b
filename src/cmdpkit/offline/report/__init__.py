"""The result of a job on a log: its estimates, the comparison and the advice."""
