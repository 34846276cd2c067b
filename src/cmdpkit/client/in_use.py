"""The client's methods for a job's policy at work, and for the keys that it needs there."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cmdpkit.client.calls import Calls, files_of, given, mapping_of, path_of
from cmdpkit.data.transitions import Log
from cmdpkit.online.live_records import PlayedEpisode, TrialReceipt, are_episodes, parse_episodes
from cmdpkit.results.http_records import KeyInfo, NewKey, Role
from cmdpkit.results.in_use import Decision, Decisions, PolicyComparison, TrialReport
from cmdpkit.tables.common.roles import LOG, ColumnMapping

if TYPE_CHECKING:
    import pandas as pd

    from cmdpkit.tables.formats.sources import Source


class InUseCalls(Calls):
    """`which` is `best_guess` or a frontier's `corner-N`, in place of the job's own policy."""

    def decide(
        self,
        job_id: str,
        rows: "pd.DataFrame | Sequence[Mapping[str, Any]]",
        *,
        which: str | None = None,
        seed: int | None = None,
    ) -> list[Decision]:
        """An action and its propensity for each row, which has `state` or the features."""
        cases = list(rows) if isinstance(rows, Sequence) else rows.to_dict("records")
        body, path = given({"rows": cases, "seed": seed}), path_of("jobs", job_id, "decisions")
        return self._post(Decisions, path, body, params=given({"which": which})).decisions

    def post_episodes(
        self,
        job_id: str,
        episodes: "Sequence[PlayedEpisode | Mapping[str, Any]] | Log | Source",
        *,
        batch_id: str | None = None,
        which: str | None = None,
        features: Iterable[str] | None = None,
        columns: ColumnMapping | None = None,
        last_row: str | None = None,
    ) -> TrialReceipt:
        """Add a list of episodes, or one table of them, to the job's trial.

        However often the request has to be repeated, it counts once. So does a later call with the same
        `batch_id` or, for a path with none, with the same file.
        """
        from cmdpkit.tables.common.feature_names import checked_features

        source: Any = episodes
        path, query = path_of("jobs", job_id, "trial", "episodes"), given({"which": which})
        batch_id = batch_id or (None if isinstance(source, str | os.PathLike) else uuid.uuid4().hex)
        if are_episodes(source):
            body = {"id": batch_id, "episodes": parse_episodes(PlayedEpisode, source)}
            return self._post(TrialReceipt, path, body, params=query)
        names = (
            source.features.names
            if isinstance(source, Log) and source.features
            else checked_features(features)
        )
        listed = json.dumps(names) if names else None
        fields = {"features": listed, "columns": mapping_of(source, LOG, columns), "last_row": last_row}
        for at, file in enumerate(files_of(source, names, columns)):
            fields["id"] = f"{batch_id}-{at}" if at else batch_id
            receipt = self._upload(
                TrialReceipt, path, [("file", file)], fields, params=query, repeatable=True
            )
        return receipt

    def trial(self, job_id: str, *, which: str | None = None) -> TrialReport:
        """The verdict on the episodes so far. It stays valid however often it is read."""
        return self._call(
            TrialReport, "GET", path_of("jobs", job_id, "trial"), params=given({"which": which})
        )

    def start_trial(
        self, job_id: str, options: Mapping[str, Any] | None = None, *, which: str | None = None
    ) -> TrialReport:
        """Start afresh, without the episodes so far. A first trial needs this only to set its options."""
        path, query = path_of("jobs", job_id, "trial"), given({"which": which})
        return self._post(TrialReport, path, dict(options or {}), params=query, repeatable=False)

    def compare(
        self,
        job_id: str,
        against: str | None = None,
        *,
        which: str | None = None,
        against_which: str | None = None,
        dataset_id: str | None = None,
        limit: int = 20,
    ) -> PolicyComparison:
        """`against` is a job or an uploaded policy, and by default the logged behaviour."""
        query = {"against": against, "against_which": against_which, "dataset_id": dataset_id}
        params = given(query | {"which": which, "limit": limit})
        return self._call(PolicyComparison, "GET", path_of("jobs", job_id, "comparison"), params=params)

    def create_key(self, name: str, role: Role = "write") -> NewKey:
        """Its `key` cannot be read again."""
        return self._post(NewKey, "/v1/keys", {"name": name, "role": role}, repeatable=False)

    def keys(self) -> Iterator[KeyInfo]:
        return self._list(KeyInfo, "/v1/keys")

    def revoke_key(self, key_id: str) -> None:
        self._connection.send("DELETE", path_of("keys", key_id))
