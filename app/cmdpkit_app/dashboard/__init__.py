"""The dashboard, a client of the public API."""
