"""The HTTP API, one router to a resource."""
