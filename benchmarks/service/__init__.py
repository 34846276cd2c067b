"""Timings and stress runs of the service."""
