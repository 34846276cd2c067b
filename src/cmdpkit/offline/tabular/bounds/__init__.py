"""The bounds that counts give, and the tests of what those assume."""
