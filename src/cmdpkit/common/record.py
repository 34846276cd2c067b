"""The base of every value that is read from JSON or written to it."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cmdpkit.errors import InputError

T = TypeVar("T")
Omitted = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""An optional field that is left out of the JSON when it is not set."""


class Record(BaseModel):
    """Frozen, with finite numbers only, and no unknown fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, data: Any, *, field: str | None = None) -> Self:
        """Validate a user's data. An error names the first bad field, below `field` if that is given."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            path = ".".join(map(str, [field, *first["loc"]] if field else first["loc"]))
            message = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{path}: {message}" if path else message, field=path or None) from None
