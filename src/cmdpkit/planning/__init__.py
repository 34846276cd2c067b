"""Exact solvers for a known model."""
