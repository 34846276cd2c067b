"""A typed client for the HTTP API."""

from cmdpkit.client.client import Client

__all__ = ["Client"]
