"""What every method of the client is made of."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import numpy as np

import cmdpkit
from cmdpkit.client.connection import Connection
from cmdpkit.common.record import Record
from cmdpkit.data.transitions import Transitions
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import Page
from cmdpkit.tables.common.roles import ColumnMapping, Layout

if TYPE_CHECKING:
    from cmdpkit.client.tables import File

Reply = TypeVar("Reply", bound=Record)


class Calls:
    _connection: Connection

    def _call(self, reply: type[Reply], method: str, path: str, **request: Any) -> Reply:
        # A newer service may add fields.
        return reply.model_validate_json(
            self._connection.send(method, path, **request).content, extra="ignore"
        )

    def _post(self, reply: type[Reply], path: str, body: Mapping[str, Any], **request: Any) -> Reply:
        # The service names a NaN's field; httpx would refuse to encode it, and name nothing.
        headers = {"Content-Type": "application/json"} | request.pop("headers", {})
        content = json.dumps(body, default=_as_json)
        return self._call(reply, "POST", path, content=content, headers=headers, **request)

    def _upload(
        self,
        reply: type[Reply],
        path: str,
        files: Iterable[tuple[str, "File"]],
        fields: Mapping[str, str | None],
        **request: Any,
    ) -> Reply:
        with ExitStack() as opened:
            parts = [(field, (name, opened.enter_context(content))) for field, (name, content) in files]
            request = {"files": parts, "data": given(fields), "repeatable": False} | request
            return self._call(reply, "POST", path, **request)

    def _list(self, item: type[Reply], path: str, **query: str | None) -> Iterator[Reply]:
        """Newest first, fetched a page at a time."""
        while True:
            page = self._call(Page[item], "GET", path, params=given(query))  # type: ignore[valid-type]
            yield from page.items
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    def _save_csv(self, path: str, target: str | Path, **query: str | None) -> None:
        Path(target).write_bytes(
            self._connection.send("GET", path, params=given(query) | {"format": "csv"}).content
        )

    def _policy(self, path: str, **query: str | None) -> AnyPolicy:
        with TemporaryDirectory() as folder:
            self._save_csv(path, target := Path(folder, "policy.csv"), **query)
            return cmdpkit.read_policy(target)


def mapping_of(table: object, layout: Layout, columns: ColumnMapping | None) -> str | None:
    """A table that was read already keeps its roles, whatever its signals are called."""
    mapping = dict(columns or {})
    if isinstance(table, Transitions):
        own = table.mapping(layout.roles).items()
        mapping = {ours: name for ours, name in own if name is None or name not in mapping.values()} | mapping
    return json.dumps(mapping) if mapping else None


def files_of(
    source: object, features: Sequence[str] = (), columns: ColumnMapping | None = None
) -> list["File"]:
    from cmdpkit.client.tables import as_files  # only uploads pay for importing Arrow

    return as_files(source, features, columns or {})


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def path_of(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)


def _as_json(value: object) -> object:
    """For records, and the values that NumPy and pandas hold."""
    if isinstance(value, Record | Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if str(value) in ("<NA>", "NaT") else str(value)
