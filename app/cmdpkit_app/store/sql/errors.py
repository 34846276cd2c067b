"""Why the store refuses a request that is well formed."""


class NotFoundError(LookupError):
    """Nothing has this id."""


class ConflictError(Exception):
    """The request does not fit the present state of what it names."""


class QueueFullError(Exception):
    """As many jobs are waiting as the settings allow."""
