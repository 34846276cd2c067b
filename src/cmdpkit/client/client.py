"""One method for each thing that a user does with a service."""

import io
import json
import math
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import cmdpkit
from cmdpkit.client.calls import files_of, given, mapping_of, path_of
from cmdpkit.client.connection import Connection
from cmdpkit.client.in_use import InUseCalls
from cmdpkit.client.learners import LearnerCalls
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
    PolicyInfo,
    ProblemInfo,
)
from cmdpkit.results.result import Result
from cmdpkit.tables.common.roles import LOG, MODEL, POLICY, ColumnMapping

if TYPE_CHECKING:
    from cmdpkit.tables.formats.sources import Source

Tabular: TypeAlias = "Source | Transitions | AnyPolicy"

DEFAULT_URL = "http://127.0.0.1:8000"
LONGEST_POLL = 30


class Client(InUseCalls, LearnerCalls, AbstractContextManager["Client"]):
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
        files = [("spec", ("upload", io.BytesIO(spec)) if isinstance(spec, bytes) else files_of(spec)[0])]
        if transitions is not None:
            files.append(("transitions", files_of(transitions)[0]))
        return self._upload(
            ProblemInfo, "/v1/problems", files, {"columns": mapping_of(transitions, MODEL, columns)}
        )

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
            features = tuple(self._call(DatasetInfo, "GET", path_of("datasets", extends)).features)
        named = mapping_of(first, LOG, columns)
        files = (("file", file) for each in sources for file in files_of(each, features, columns))
        listed = json.dumps(features) if features else None
        fields = {"features": listed, "columns": named, "last_row": last_row, "extends": extends}
        return self._upload(DatasetInfo, "/v1/datasets", files, fields)

    def upload_policy(self, policy: Tabular, *, columns: ColumnMapping | None = None) -> PolicyInfo:
        files = [("file", files_of(policy)[0])]
        return self._upload(
            PolicyInfo, "/v1/policies", files, {"columns": mapping_of(policy, POLICY, columns)}
        )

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
        return self._post(Job, "/v1/jobs", request, headers={"Idempotency-Key": uuid.uuid4().hex})

    def job(self, job_id: str, *, wait: int = 0) -> Job:
        """The job as it is now, or as soon as it finishes within `wait` seconds."""
        return self._call(
            Job, "GET", path_of("jobs", job_id), headers={"Prefer": f"wait={wait}"} if wait else {}
        )

    def jobs(
        self, *, state: JobState | str | None = None, algorithm: str | None = None
    ) -> Iterator[JobSummary]:
        """Newest first, fetched a page at a time."""
        return self._list(JobSummary, "/v1/jobs", state=state, algorithm=algorithm)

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
        params = given({"after": after})
        return self._call(Curves, "GET", path_of("jobs", job_id, "curves"), params=params).points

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
        return self._call(Job, "POST", path_of("jobs", job_id, "cancel"))

    def download(
        self, job_id: str, part: Literal["policy", "curves"], path: str | Path, *, which: str | None = None
    ) -> None:
        """Save a job's policy or curves as CSV. `which` is `best_guess`, or a frontier's `corner-N`."""
        self._save_csv(path_of("jobs", job_id, part), path, which=which)

    def policy(self, job_id: str, *, which: str | None = None) -> AnyPolicy:
        return self._policy(path_of("jobs", job_id, "policy"), which=which)

    def delete(
        self, kind: Literal["problems", "datasets", "policies", "jobs", "learners"], resource_id: str
    ) -> None:
        self._connection.send("DELETE", path_of(kind, resource_id), repeatable=False)
