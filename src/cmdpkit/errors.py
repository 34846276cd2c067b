"""The errors that a user can act on."""


class InputError(ValueError):
    """Input that cannot work. It says why, and where when that is known."""

    def __init__(
        self, message: str, *, field: str | None = None, row: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(message)
        self.field = field
        self.row = row
        self.column = column


class LimitError(InputError):
    """Input past one of the stated limits."""


class ServiceError(RuntimeError):
    """A service refused a request, could not be reached, or did not finish a job."""

    def __init__(self, message: str, *, status: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status of a refusal."""
        self.field = field
