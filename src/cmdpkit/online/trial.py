"""The certificate of any policy, from fresh episodes of it. It stays valid however often it is read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cmdpkit.data.problem import Problem
from cmdpkit.data.spec import Spec
from cmdpkit.data.transitions import Log
from cmdpkit.online.live_records import Episode, PlayedEpisode, TrialOptions, are_episodes, parse_episodes
from cmdpkit.online.trials.evidence import Evidence
from cmdpkit.online.trials.played import Played, refuse_own_log
from cmdpkit.online.trials.report import Verdicts
from cmdpkit.online.trials.terms import Terms
from cmdpkit.policies.cases import columns_read, features_read
from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.results.in_use import TrialPoint, TrialReport
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.formats.sources import Source
from cmdpkit.tables.logs.reading import read_log
from cmdpkit.tables.policies import read_policy
from cmdpkit.tables.problems import read_problem

if TYPE_CHECKING:
    import pandas as pd


class Trial:
    """Add the episodes that were played with a policy, and read the verdict as often as you like."""

    def __init__(
        self,
        problem: Problem | Spec | Mapping[str, Any] | str | Path,
        policy: "AnyPolicy | pd.DataFrame | str | Path",
        options: TrialOptions | Mapping[str, Any] | None = None,
        *,
        features: Iterable[str] = (),
        ordinal: int = 1,
    ) -> None:
        """`features` are those of a table, for rules that read none. `ordinal` counts the attempts."""
        problem = problem if isinstance(problem, Problem | Spec) else read_problem(problem)
        options = TrialOptions.parse(options or {}, field="options")
        self.policy = policy if isinstance(policy, AnyPolicy) else read_policy(policy)
        self.notes: list[str] = []
        """Each thing that was inferred or repaired in the tables."""
        self._terms = Terms.of(problem if isinstance(problem, Spec) else problem.spec, options)
        self._evidence = Evidence(options=options, ordinal=ordinal)
        self._features = features_read(self.policy) or tuple(features)
        self._history: list[TrialPoint] = []

    def add(
        self,
        episodes: Sequence[Episode | PlayedEpisode | Mapping[str, Any]] | Log | Source | Sequence[Source],
        *,
        features: Iterable[str] | None = None,
        columns: ColumnMapping | None = None,
        last_row: str | None = None,
    ) -> TrialReport:
        """Takes a list of episodes, or what `read_log` takes. Each call, and each file, is one batch."""
        given: Any = episodes
        spec, read = self._terms.spec, columns_read(self.policy)
        if are_episodes(given):
            batches = [Played.from_json(spec, read, parse_episodes(PlayedEpisode, given))]
        else:
            log = read_log(given, features=features or self._features, columns=columns, last_row=last_row)
            refuse_own_log(self.policy, log)
            batches = [Played.from_log(spec, read, each) for each in log.batches()]
            self.notes = list(dict.fromkeys((*self.notes, *log.notes)))
        for played, conduct in [(each, each.conduct(self.policy, spec.fallback)) for each in batches]:
            self._evidence = self._evidence.adding(self._terms, played, conduct)
            self._history.append(Verdicts(self._terms, self._evidence).point(played))
        return self.report()

    def report(self) -> TrialReport:
        return Verdicts(self._terms, self._evidence).report(self._history)

    def __repr__(self) -> str:
        return str(self.report())
