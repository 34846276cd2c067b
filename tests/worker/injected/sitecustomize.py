"""With this folder on PYTHONPATH, every process of a service knows the algorithm `scripted`."""

from cmdpkit.algorithms import ALGORITHMS

ALGORITHMS["scripted"] = "scripted_algorithm"
