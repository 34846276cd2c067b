"""DPDL on one part of a log: its caution, its rounds, and the policies that it offers for an aim."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cmdpkit.common.arrays import Flags, Floats
from cmdpkit.data.space import best_in_groups
from cmdpkit.offline.engines.deviation import Engine
from cmdpkit.offline.engines.exact.engine import CountsEngine
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import MAX_PSI, EngineOptions
from cmdpkit.offline.study.protocols import Aim, Estimate, Trainer
from cmdpkit.offline.study.sides import Sides
from cmdpkit.offline.tabular.bounds.estimator import CountsEstimator
from cmdpkit.offline.tabular.training.caution import Caution, choose_caution
from cmdpkit.offline.tabular.training.path import corners_around, in_order, path_through
from cmdpkit.offline.tabular.training.program import EmpiricalProblem, empirical_problem
from cmdpkit.offline.tabular.training.rounds import ROUND_SHARE, Verifier, has_settled, theorem_for
from cmdpkit.offline.tabular.training.search import Candidate, CandidateSearch, Fit
from cmdpkit.results.offline import VerifyRound

# Doubling ends after this many rounds in a row that are no better than one that fits.
PATIENCE = 2
# A later aim starts from this many times the first one's ψ.
GENEROUS = 16
# Caution is chosen on as many folds as have this many outcomes in all, and on one at the least.
VALIDATION_OUTCOMES = 20_000
# Past this many, the caution would rest on one fold again, so the pilot's is as good.
LARGE_OUTCOMES = VALIDATION_OUTCOMES // 2


@dataclass(frozen=True)
class Schedule:
    """How ψ is chosen."""

    rounds: Literal["one", "gain", "paper"] = "gain"
    psi: float | None = None
    """That of the one round, or of the first."""


@dataclass(frozen=True, eq=False)
class _AtTheBudgets:
    sides: Sides
    worst = None
    growth = 1.0

    def forecast(self, policy: object, estimate: Estimate) -> Floats:
        return estimate.value(self.sides)


class DpdlTrainer(Trainer[Floats]):
    estimator: CountsEstimator

    def __init__(
        self,
        estimator: CountsEstimator,
        folds: list[Flags],
        schedule: Schedule,
        options: EngineOptions,
        rng: np.random.Generator,
        curves: CurveWriter,
        pilot: "DpdlTrainer | None" = None,
    ) -> None:
        """A `pilot` has learned from some of these rows. On a large log its caution and its ψ serve again."""
        self.estimator, self._folds, self._schedule, self._options = estimator, folds, schedule, options
        self._rng, self._curves, self._outcomes = rng, curves, estimator.outcomes
        self._loss = Sides.of_loss(estimator.outcomes.instance.spec, estimator.seen)
        self._rounds: list[VerifyRound] = []
        self._best: dict[Aim[Floats], tuple[CandidateSearch, Candidate]] = {}
        self._optimism: Floats | float = 0.0
        self._has_pilot = pilot is not None
        self._caution: Caution | None = None
        self._first_psi: float | None = None
        if pilot and len(pilot.estimator.counts.pair) > LARGE_OUTCOMES:
            self._caution, self._first_psi = pilot._caution, pilot._first_psi
        self._engines: dict[int, tuple[EmpiricalProblem, Engine]] = {}

    def policy(self, aim: Aim[Floats]) -> Floats:
        search, best = self._best_for(aim)
        if self._options.deterministic:
            return max(self._rounded(search, best), key=lambda fit: fit.rank).policy
        logged = search.logged
        is_unbeaten = self._caution is not None and not self._caution.most_psi
        return (
            logged.policy if logged.fits and (is_unbeaten or logged.rank > best.fit.rank) else best.fit.policy
        )

    def path(self, aim: Aim[Floats]) -> Iterable[Floats]:
        search, best = self._best_for(aim)
        if self._options.deterministic:
            return [fit.policy for fit in in_order(self._rounded(search, best), best.fit)]
        return path_through(search, corners_around(search, best, self._most_psi), best.fit)

    def rounds(self) -> list[VerifyRound]:
        return self._rounds

    def choices(self) -> dict[str, float]:
        return {"psi": next(iter(self._best.values()))[1].psi}

    @property
    def _most_psi(self) -> float:
        return (self._schedule.psi if self._schedule.rounds == "one" else None) or MAX_PSI

    def _best_for(self, aim: Aim[Floats]) -> tuple[CandidateSearch, Candidate]:
        """The first aim gets the algorithm's own rounds, which leave out VERIFY's rows."""
        if aim not in self._best:
            if self._caution is None:
                self._caution, optimism = self._choose_caution(aim.sides)
                # After a pilot, the aim itself has the optimism that the held-out rows showed.
                self._optimism = 0.0 if self._has_pilot else optimism
            search = self._search(aim, self.estimator)
            if self._first_psi:
                found = self._descend(search.exact)
            else:
                found = self._run_rounds(replace(self._search(aim, self._without(0)), tried=search.tried))
            best = search.settle(found.psi, found.fit)
            if (
                aim.worst is not None
                and found.solution.binds
                and self._most_psi == MAX_PSI
                and self._schedule.rounds != "paper"
            ):
                between = (
                    search.exact.settle(psi, best.fit)
                    for psi in (best.psi / 2**0.5, best.psi * 2**0.5)
                    if psi >= 1
                )
                best = max(best, *between, key=lambda each: each.fit.rank)
            self._best[aim], self._first_psi = (search, best), self._first_psi or best.psi
        return self._best[aim]

    def _run_rounds(self, search: CandidateSearch) -> Candidate:
        verifier = Verifier(search, self._outcomes.count(self._folds[0]), self._options)
        if self._schedule.rounds == "one":
            found = self._climb(search.exact)
            found = found if search.exact is search else search.solve(found.psi, found.fit)
            self._rounds.append(verifier.check(found))
            return found
        if self._schedule.rounds == "gain":
            candidates = list(self._while_it_pays(search))
            self._rounds += [verifier.check(each, number) for number, each in enumerate(candidates, start=1)]
            return max(candidates, key=lambda each: each.fit.rank)
        sign = self._outcomes.instance.spec.objective_sign
        for number, found in enumerate(
            search.doubling(self._schedule.psi or search.least_psi, search.logged), start=1
        ):
            self._rounds.append(verifier.check(found, number, ROUND_SHARE))
            if number > 1 and has_settled(*self._rounds[-2:], sign=sign):
                break
        return found

    def _descend(self, search: CandidateSearch) -> Candidate:
        """For a later aim: from a generous ψ downwards, while that pays."""
        assert self._caution is not None and self._first_psi is not None
        earlier = (search.fit(each.fit.policy, each.solution) for _, each in self._best.values())
        psi = min(self._most_psi, max(self._caution.most_psi, self._first_psi), GENEROUS * self._first_psi)
        best = search.settle(psi, next(earlier, None) or search.logged)
        while self._most_psi == MAX_PSI and best.psi >= 4 * search.least_psi:
            lower = search.settle(best.psi / 4, best.fit)
            if (best.solution.binds or lower.solution.binds) and lower.fit.rank <= best.fit.rank:
                break
            best = lower
        return best

    def _climb(self, search: CandidateSearch) -> Candidate:
        if self._most_psi < MAX_PSI:
            return search.settle(self._most_psi, search.logged)
        return max(self._while_it_pays(search), key=lambda each: each.fit.rank)

    def _while_it_pays(self, search: CandidateSearch) -> Iterator[Candidate]:
        """It goes past the ψ that the left-out rows favour only while no candidate fits."""
        assert self._caution is not None
        best, idle = None, 0
        for candidate in search.doubling(self._schedule.psi or search.least_psi, search.logged):
            yield candidate
            is_better = best is None or candidate.fit.rank > best.fit.rank
            best, idle = (candidate, 0) if is_better or best is None else (best, idle + 1)
            if best.fit.fits and (idle == PATIENCE or candidate.psi >= self._caution.most_psi):
                return

    def _choose_caution(self, sides: Sides) -> tuple[Caution, Floats]:
        folds = int(
            np.clip(VALIDATION_OUTCOMES // max(len(self.estimator.counts.pair), 1), 1, len(self._folds))
        )
        searches = []
        for rest in map(self._without, range(folds)):
            problem = self._problem(rest, sides)
            searches.append(
                CandidateSearch(
                    problem=problem,
                    engine=CountsEngine(problem.flow, is_rough=True),
                    estimator=rest,
                    loss=self._loss,
                    aim=_AtTheBudgets(sides),
                    pessimism=0,
                )
            )
        return choose_caution(searches, self.estimator)

    def _rounded(self, search: CandidateSearch, best: Candidate) -> list[Fit]:
        """The likeliest actions of each policy on the path, and of the one that spends least."""
        space = self._outcomes.instance.space
        corners = corners_around(search, best, self._most_psi) if len(search.aim.sides) else [best.fit]
        policies = [each.policy for each in corners]
        if len(search.aim.sides):
            thrifty = search.exact.solve(min(self._most_psi, 1e4 * best.psi), best.fit, -1e3).fit
            policies += [thrifty.policy, *path_through(search, corners, best.fit)]
            policies += [
                search.problem.policy_of(share * thrifty.occupancy + (1 - share) * best.fit.occupancy)
                for share in np.linspace(0.1, 0.9, 9)
            ]
        acting = space.has_actions
        group = (np.cumsum(acting) - 1)[space.pair_state]
        choices = np.unique(
            [best_in_groups(each, space.state_first[:-1][acting], group) for each in policies], axis=0
        )
        return [search.fit(np.bincount(each, minlength=space.pairs).astype(float)) for each in choices]

    def _without(self, fold: int) -> CountsEstimator:
        return self._first_rest if fold == 0 else self.estimator.on(self.estimator.part & ~self._folds[fold])

    @cached_property
    def _first_rest(self) -> CountsEstimator:
        return self.estimator.on(self.estimator.part & ~self._folds[0])

    def _problem(self, rows: CountsEstimator, sides: Sides) -> EmpiricalProblem:
        problem = empirical_problem(rows.counts, self._outcomes.instance.space.pair_action, self._loss, sides)
        return replace(
            problem, payoffs=replace(problem.payoffs, slater=self._options.slater or problem.payoffs.slater)
        )

    def _search(self, aim: Aim[Floats], rows: CountsEstimator) -> CandidateSearch:
        assert self._caution is not None
        if id(rows) not in self._engines:
            problem = self._problem(rows, aim.sides)
            self._engines[id(rows)] = problem, self._engine(problem, rows, aim.sides)
        problem, engine = self._engines[id(rows)]
        return CandidateSearch(
            problem=problem,
            engine=engine,
            estimator=self.estimator,
            loss=self._loss,
            aim=aim,
            pessimism=self._caution.pessimism,
            optimism=self._optimism,
            least_margin=theorem_for(self._options, problem.flow, problem.payoffs).margin
            if self._options.slater
            else -np.inf,
            curves=self._curves,
        )

    def _engine(self, problem: EmpiricalProblem, rows: CountsEstimator, sides: Sides) -> Engine:
        if self._options.gradient == "counts":
            return CountsEngine(problem.flow, is_rough=rows is not self.estimator)
        # These load Numba, which a small job on counts does without.
        from cmdpkit.offline.engines.sampled.engine import SampleEngine
        from cmdpkit.offline.engines.sampled.rows import Rows

        outcomes, options = self._outcomes, self._options
        log, pair = outcomes.log, outcomes.pair_of_row
        drawn = outcomes.resampled(rows.part & np.append(problem.flow.usable, False)[pair], problem.counts)
        signals = np.column_stack([log.signals[name][drawn] for name in outcomes.instance.spec.signals])
        noise = signals - problem.counts.means[pair[drawn]]
        sample = Rows(
            pair=pair[drawn].astype(np.int32),
            next_state=np.where(log.terminated, np.int32(-1), log.next_state)[drawn],
            noise=np.hstack((-self._loss.of(noise), sides.of(noise))),
            in_order=log.episodes == 1,
        )
        return SampleEngine(
            problem.flow, sample, self._rng, iterations=options.iterations, steps=options.steps
        )
