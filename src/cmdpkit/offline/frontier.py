"""`frontier` on a log: policies from the safest to the boldest, whose bounds all hold together.

The policies come from the training rows alone. Half of the job's risk goes to the policy at the problem's own
budget, and the rest is shared among the corners, so any of them may be picked after seeing them all.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError
from cmdpkit.offline.judging.aims import ForCertificate
from cmdpkit.offline.judging.comparison import values_of
from cmdpkit.offline.judging.evidence import Evidence
from cmdpkit.offline.learning import Attempt, answer_of, best_attempt, without_markov
from cmdpkit.offline.studies import studying
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import CRITERIA, TreeOptions, check_log
from cmdpkit.offline.study.protocols import P, Study, Trainer
from cmdpkit.results.planning import Corner, Frontier
from cmdpkit.tasks.frontier_options import VariedBudget
from cmdpkit.tasks.instance import Instance
from cmdpkit.tasks.interface import Algorithm, Answer, Progress

OWN_SHARE = 0.5
JOINTLY = (
    "The bounds of the frontier's corners and of the returned policy hold together, so you may pick any one."
)
NO_FRONTIER = "There is no frontier to show, since the log can vouch for no policy."


class LogFrontierOptions(VariedBudget, TreeOptions):
    """With a dataset: policies at several budgets, whose bounds hold together."""

    max_corners: Annotated[int, Field(ge=2, le=50)] = 8
    """The policies to try. Each one widens the bounds of all a little."""


def frontier(
    instance: Instance, options: LogFrontierOptions, rng: np.random.Generator, progress: Progress
) -> Answer:
    curves = CurveWriter(instance.spec, progress)
    with studying(instance, options, rng, curves) as study:
        return _trace(study, options, curves)


def _trace(study: Study[P], options: LogFrontierOptions, curves: CurveWriter) -> Answer:
    signal, side = options.varied(spec := study.instance.spec)
    options = options.model_copy(update={"signal": signal, "side": side})
    attempt, asked = best_attempt(study, options, OWN_SHARE)
    tracing = (
        replace(attempt, options=other) if (other := without_markov(study, attempt.held_out)) else attempt
    )
    found = _undominated(list(_corners(tracing, options)), spec, side)
    answer = answer_of(attempt, asked, curves)
    traced = Frontier(signal=signal, side=side, corners=[corner for corner, _ in found]) if found else None
    notes = [JOINTLY if found else NO_FRONTIER, *answer.result.notes]
    return replace(
        answer,
        result=answer.result.model_copy(update={"frontier": traced, "notes": notes}),
        alternatives={
            **answer.alternatives,
            **{f"corner-{at}": study.export(policy) for at, (_, policy) in enumerate(found)},
        },
    )


def _corners(attempt: Attempt[P], options: LogFrontierOptions) -> Iterator[tuple[Corner, P]]:
    """Those that keep the other budgets."""
    if attempt.tested is None or (aim := attempt.aim) is None:
        return
    at, held_out = _position(attempt.study.instance.spec, options), attempt.held_out
    varies, sign = np.arange(len(aim.sides)) == at, aim.sides.sign[at]
    sides = replace(held_out.sides, share=held_out.sides.share * ~varies)
    risk = (1 - OWN_SHARE) / (options.max_corners * len(sides))
    evidence = replace(held_out, risk_share=risk)
    aim = replace(
        aim,
        sides=replace(aim.sides, share=sides.share),
        evidence=replace(aim.evidence, risk_share=risk),
    )
    for policy in _policies(attempt.trainer, aim, at, options):
        estimate = evidence.estimator.estimate(policy)
        upper = evidence.upper(estimate, sides, evidence.delta)
        objective = values_of(attempt.held_out, estimate).objective(evidence.spec)
        if objective.value is not None and np.isfinite(upper[at]) and (varies | (upper <= sides.limit)).all():
            bound, value = sign * upper[at], sign * estimate.value(sides)[at]
            corner = Corner(
                budget=bound, bound=bound, value=value, objective=objective.value, interval=objective.interval
            )
            yield corner, policy


def _policies(trainer: Trainer[P], aim: ForCertificate[P], at: int, options: LogFrontierOptions) -> list[P]:
    """Evenly spaced in their forecasts, from the least that any policy has to that of the boldest."""
    sides, evidence = aim.sides, aim.evidence

    def trained(limit: float) -> P:
        limits = np.where(np.arange(len(sides)) == at, limit, sides.limit)
        return trainer.policy(replace(aim, sides=replace(sides, limit=limits)))

    def forecast(policy: P) -> float:
        return float(aim.forecast(lambda: policy, trainer.estimator.estimate(policy))[at])

    tightest, loosest = np.clip(options.cost_range(sides.sign[at]), *_possible(evidence, at))
    safest, boldest = trained(tightest), trained(loosest)
    ends = np.clip([forecast(safest), forecast(boldest)], tightest, loosest)
    between = np.linspace(ends[0], ends[1], options.max_corners)[1:-1].tolist() if ends[0] < ends[1] else []
    return [safest, *map(trained, between), boldest]


def _possible(evidence: Evidence[P], at: int) -> tuple[float, float]:
    """The least and the most that a policy can cost."""
    sides = evidence.sides
    least = -evidence.worst(sides.flipped())[at]
    most = float(evidence.worst(sides)[at])
    return float(least if np.isfinite(least) else -abs(most)), most


def _undominated(found: list[tuple[Corner, P]], spec: Spec, side: str) -> list[tuple[Corner, P]]:
    """In order of budget, without any that seems no better than a safer one."""
    sign, kept = 1 if side == "at_most" else -1, list[tuple[Corner, P]]()
    for corner, policy in sorted(found, key=lambda each: sign * each[0].budget):
        if not kept or spec.objective_sign * (corner.objective - kept[-1][0].objective) > 0:
            kept.append((corner, policy))
    return kept[::sign]


def _position(spec: Spec, options: LogFrontierOptions) -> int:
    signal, side = options.varied(spec)
    for at, budget in enumerate(spec.budgets):
        if (budget.signal, budget.sign > 0) == (signal, side == "at_most"):
            return at
    raise InputError(
        f"on a log, frontier varies one of the problem's budgets, and it has no {side} on {signal!r}",
        field="options.signal",
    )


def _check(instance: Instance, options: LogFrontierOptions) -> None:
    check_log(instance, options)
    _position(instance.spec, options)


ALGORITHM = Algorithm(
    options=LogFrontierOptions, solve=frontier, needs="log", criteria=CRITERIA, check=_check
)
