"""Logs with one labelled state: their counts, the bounds on them, and DPDL."""
