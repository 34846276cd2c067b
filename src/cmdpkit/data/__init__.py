"""What a user states or brings, frozen and checked: the spec, its space, a model and a log."""
