"""Solve constrained Markov decision processes from a model or a log, with a certificate."""

import lazy_loader

# The stub beside this file lists the public names. Each is imported on first use, to keep `--help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
