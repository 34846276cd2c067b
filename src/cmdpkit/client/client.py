"""One method for each thing that a user does with a service."""

import io
import json
import math
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar
from urllib.parse import quote

import cmdpkit
from cmdpkit.client.connection import Connection
from cmdpkit.common.record import Record
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log, Transitions
from cmdpkit.errors import InputError, ServiceError
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.http_records import (
    Curves,
    DatasetInfo,
    Job,
    JobState,
    JobSummary,
    Page,
    PolicyInfo,
    ProblemInfo,
)
from cmdpkit.results.result import Result
from cmdpkit.tables.common.roles import LOG, MODEL, POLICY, ColumnMapping, Layout

if TYPE_CHECKING:
    from cmdpkit.client.tables import File
    from cmdpkit.tables.formats.sources import Source

Tabular: TypeAlias = "Source | Transitions | AnyPolicy"
Reply = TypeVar("Reply", bound=Record)

DEFAULT_URL = "http://127.0.0.1:8000"
LONGEST_POLL = 30


class Client(AbstractContextManager["Client"]):
    """`url` and `key` default to CMDPKIT_URL and CMDPKIT_API_KEY.

    While the service is away or busy, a call keeps trying for `retry_for` seconds. Then, and for any
    refusal, it raises `ServiceError` with the service's own message.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, retry_for: float = 30) -> None:
        key = (key or os.environ.get("CMDPKIT_API_KEY", "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InputError(
                "a key is needed: pass the one that `cmdpkit serve` shows, or set CMDPKIT_API_KEY"
            )
        self._connection = Connection(url or os.environ.get("CMDPKIT_URL", DEFAULT_URL), key, retry_for)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def upload_problem(
        self,
        problem: Problem | Mapping[str, Any] | str | Path,
        transitions: "Tabular | None" = None,
        *,
        columns: ColumnMapping | None = None,
    ) -> ProblemInfo:
        if isinstance(problem, Problem):
            transitions = problem.transitions if transitions is None else transitions
            problem = problem.spec.model_dump(mode="json")
        spec = json.dumps(dict(problem)).encode() if isinstance(problem, Mapping) else problem
        files = [("spec", ("upload", io.BytesIO(spec)) if isinstance(spec, bytes) else _as_files(spec)[0])]
        if transitions is not None:
            files.append(("transitions", _as_files(transitions)[0]))
        return self._upload(ProblemInfo, "problems", files, columns=_mapping(transitions, MODEL, columns))

    def upload_dataset(
        self,
        log: "Tabular | Sequence[Tabular]",
        *,
        features: Iterable[str] | None = None,
        columns: ColumnMapping | None = None,
        last_row: str | None = None,
        extends: str | None = None,
    ) -> DatasetInfo:
        """Takes what `read_log` takes. The rows of the dataset that it `extends` come first."""
        from cmdpkit.tables.common.feature_names import checked_features
        from cmdpkit.tables.logs.reading import sources_of

        sources, features = sources_of(log), checked_features(features)
        if len(sources) > 1 and any(isinstance(each, Log) for each in sources):
            # One mapping of columns could not serve both kinds.
            sources = [cmdpkit.read_log(sources, features=features, columns=columns, last_row=last_row)]
            columns = last_row = None
        if isinstance(first := sources[0], Log) and first.features:
            features = first.features.names
        elif extends and not features:
            features = tuple(self._call(DatasetInfo, "GET", _path("datasets", extends)).features)
        named = _mapping(first, LOG, columns)
        files = (("file", file) for each in sources for file in _as_files(each, features, columns))
        listed = json.dumps(features) if features else None
        return self._upload(
            DatasetInfo, "datasets", files, features=listed, columns=named, last_row=last_row, extends=extends
        )

    def upload_policy(self, policy: Tabular, *, columns: ColumnMapping | None = None) -> PolicyInfo:
        files = [("file", _as_files(policy)[0])]
        return self._upload(PolicyInfo, "policies", files, columns=_mapping(policy, POLICY, columns))

    def submit(
        self,
        algorithm: str,
        problem_id: str,
        dataset_id: str | None = None,
        *,
        policy_id: str | None = None,
        options: Mapping[str, Any] | None = None,
        seed: int = 0,
        limits: Mapping[str, float] | None = None,
    ) -> Job:
        """Queue a job. However often the request has to be repeated, it makes one job."""
        request = {
            "algorithm": algorithm,
            "problem_id": problem_id,
            "dataset_id": dataset_id,
            "policy_id": policy_id,
            "options": dict(options or {}),
            "seed": seed,
            "limits": dict(limits or {}),
        }
        # The service names a NaN's field; httpx would refuse to encode it, and name nothing.
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Content-Type": "application/json"}
        return self._call(Job, "POST", "/v1/jobs", content=json.dumps(request), headers=headers)

    def job(self, job_id: str, *, wait: int = 0) -> Job:
        """The job as it is now, or as soon as it finishes within `wait` seconds."""
        return self._call(
            Job, "GET", _path("jobs", job_id), headers={"Prefer": f"wait={wait}"} if wait else {}
        )

    def jobs(
        self, *, state: JobState | str | None = None, algorithm: str | None = None
    ) -> Iterator[JobSummary]:
        """Newest first, fetched a page at a time."""
        query = {"state": state, "algorithm": algorithm}
        while True:
            page = self._call(Page[JobSummary], "GET", "/v1/jobs", params=_given(query))
            yield from page.items
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    def wait(
        self, job_id: str, *, timeout: float = math.inf, progress: Callable[[float], object] | None = None
    ) -> Result:
        """Raises ServiceError if the job fails or is cancelled, and TimeoutError after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            patience = min(1 if progress else LONGEST_POLL, max(0, deadline - time.monotonic()))
            job = self.job(job_id, wait=math.ceil(patience))
            if progress:
                progress(job.progress)
            if job.result:
                return job.result
            if job.finished:
                ending = f"failed: {job.error}" if job.state == "failed" else "was cancelled"
                raise ServiceError(f"job {job_id} {ending}")
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {job_id} is still {job.state} after {timeout:g} s")

    def curves(self, job_id: str, *, after: int | None = None) -> list[dict[str, int | float]]:
        """The points so far, or those after an index."""
        params = _given({"after": after})
        return self._call(Curves, "GET", _path("jobs", job_id, "curves"), params=params).points

    def stream_curves(self, job_id: str) -> Iterator[dict[str, int | float]]:
        """Each point once, as it appears, until the job finishes."""
        after, job = None, self.job(job_id)
        while True:
            for point in self.curves(job_id, after=after):
                after = int(point["index"])
                yield point
            if job.finished:
                return
            job = self.job(job_id, wait=1)

    def cancel(self, job_id: str) -> Job:
        return self._call(Job, "POST", _path("jobs", job_id, "cancel"))

    def download(
        self, job_id: str, part: Literal["policy", "curves"], path: str | Path, *, which: str | None = None
    ) -> None:
        """Save a job's policy or curves as CSV. `which` is `best_guess`, or a frontier's `corner-N`."""
        reply = self._connection.send(
            "GET", _path("jobs", job_id, part), params=_given({"format": "csv", "which": which})
        )
        Path(path).write_bytes(reply.content)

    def policy(self, job_id: str, *, which: str | None = None) -> AnyPolicy:
        with TemporaryDirectory() as folder:
            self.download(job_id, "policy", path := Path(folder, "policy.csv"), which=which)
            return cmdpkit.read_policy(path)

    def delete(self, kind: Literal["problems", "datasets", "policies", "jobs"], resource_id: str) -> None:
        self._connection.send("DELETE", _path(kind, resource_id), repeatable=False)

    def _call(self, reply: type[Reply], method: str, path: str, **request: Any) -> Reply:
        # A newer service may add fields.
        return reply.model_validate_json(
            self._connection.send(method, path, **request).content, extra="ignore"
        )

    def _upload(
        self, reply: type[Reply], kind: str, files: Iterable[tuple[str, "File"]], **fields: str | None
    ) -> Reply:
        with ExitStack() as opened:
            parts = [(field, (name, opened.enter_context(content))) for field, (name, content) in files]
            return self._call(
                reply, "POST", f"/v1/{kind}", files=parts, data=_given(fields), repeatable=False
            )


def _mapping(table: object, layout: Layout, columns: ColumnMapping | None) -> str | None:
    """A table that was read already keeps its roles, whatever its signals are called."""
    mapping = dict(columns or {})
    if isinstance(table, Transitions):
        own = table.mapping(layout.roles).items()
        mapping = {ours: name for ours, name in own if name is None or name not in mapping.values()} | mapping
    return json.dumps(mapping) if mapping else None


def _as_files(
    source: object, features: Sequence[str] = (), columns: ColumnMapping | None = None
) -> list["File"]:
    from cmdpkit.client.tables import as_files  # only uploads pay for importing Arrow

    return as_files(source, features, columns or {})


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _path(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)
