"""The one builder of a verdict, and the bounds and tests that do not depend on a kind of log."""
