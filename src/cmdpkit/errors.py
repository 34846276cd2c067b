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
