"""The base of every value that is read from JSON or written to it."""

from itertools import islice
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, ValidationError, model_validator
from pydantic_core import CoreSchema

from cmdpkit.errors import InputError

T = TypeVar("T")
Omitted = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""An optional field that is left out of the JSON when it is not set."""

_FEW_UNKNOWN_FIELDS = 100


class Record(BaseModel):
    """Frozen, with finite numbers only, and no unknown fields.

    Validation stops at the first few errors, since each takes a hundred times the memory of its cause.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_bad_item(handler.resolve_ref_schema(schema))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _with_few_unknown_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict) or len(data) <= _FEW_UNKNOWN_FIELDS:
            return data
        known = {name: data[name] for name in cls.model_fields if name in data}
        return dict(islice(data.items(), len(known) + _FEW_UNKNOWN_FIELDS)) | known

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


def _stop_at_first_bad_item(schema: object) -> None:
    """Pydantic offers `fail_fast` for one collection at a time, and not for a whole model."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "set", "dict"):
            schema["fail_fast"] = True
        # These two hold values, and not schemas. Among a model's fields, they would be a field's name.
        skipped = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
        schema = [part for name, part in schema.items() if name not in skipped]
    if isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_bad_item(part)
