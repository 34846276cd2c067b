"""Spreadsheets, which a process of their own turns into CSV."""
