"""Why the store refuses a request that is well formed."""


class NotFoundError(LookupError):
    """Nothing has this id."""


class ConflictError(Exception):
    """The request does not fit the present state of what it names."""


class DiskFullError(Exception):
    """The database has no room for a write, which stored nothing."""

    def __str__(self) -> str:
        return (
            "the disk that holds the database is full, or refuses writes; delete what is no longer needed, "
            "or give it more space"
        )


class QueueFullError(Exception):
    """As many jobs are waiting as the settings allow."""
