"""A policy's estimate and its bound, from rows with features."""
