"""Timings of planning on a model."""
