"""How large values become chunks, and come back. What a release wrote must stay readable."""
