"""The sample engine: Algorithm 1 on a log's rows, with the theorem's steps or with ones that work."""

from math import log, sqrt
from typing import Literal

import numpy as np

from cmdpkit.common.arrays import Floats
from cmdpkit.offline.engines.deviation import Flow, Payoffs, SaddleSolution, Watch, unwatched
from cmdpkit.offline.engines.sampled.descent import Lagrangian, Steps
from cmdpkit.offline.engines.sampled.rows import Rows, Stream
from cmdpkit.offline.engines.sampled.run import Descent, DeviationSet, SaddleIterate

StepRule = Literal["default", "theorem"]

# The iterates circle the saddle point, and their average lies nearer than any of them. So by default the
# algorithm restarts from its average at these shares of the steps.
RESTARTS = (1 / 8, 1 / 4, 1 / 2)
CURVE_POINTS = 100
# Steps times signals in one call of the kernel.
BATCH_WORK = 1 << 20
# An average never rests on a limit, as an exact answer would.
BINDING_USAGE = 0.9


class SampleEngine:
    """Each solve starts afresh, and takes `iterations` steps."""

    def __init__(
        self, flow: Flow, rows: Rows, rng: np.random.Generator, iterations: int, steps: StepRule = "default"
    ) -> None:
        self._flow, self._iterations, self._rule = flow, iterations, steps
        self._stream = Stream(flow, rows, rng, iterations)

    def solve(self, payoffs: Payoffs, psi: float, watch: Watch = unwatched) -> SaddleSolution:
        flow, total = self._flow, self._iterations
        if not flow.usable.any():  # with no row to sample, the set holds only x = 0
            nothing = np.zeros(len(flow.usable)), np.zeros(len(flow.live)), np.zeros(len(payoffs.limits))
            return SaddleSolution(flow, payoffs, nothing, binds=False, iterations=0)
        lagrangian, allowed = build_lagrangian(flow, payoffs), build_deviation_set(flow, payoffs, psi)
        if self._rule == "theorem":
            iterate, ends = theorem_start(flow, payoffs), [total]
        else:
            iterate = default_start(flow, lagrangian)
            ends = sorted({int(share * total) for share in RESTARTS} - {0} | {total})
        points = {total * point // CURVE_POINTS for point in range(1, CURVE_POINTS + 1)}
        batch = BATCH_WORK // (1 + len(payoffs.limits))
        done = 0
        for end in ends:
            length = end - done
            steps = (
                theorem_steps(flow, payoffs, psi, length)
                if self._rule == "theorem"
                else default_steps(flow, length)
            )
            run = Descent(lagrangian, allowed, steps, iterate._replace(x=allowed.shrunk_to_fit(iterate.x)))
            while done < end:
                pause = min(end, done + batch, *(point for point in points if point > done))
                used = run.advance(self._stream.peek(pause - done))
                self._stream.skip(used)
                done += used
                watch(
                    done / total,
                    self._solution(payoffs, allowed, run.average(), done) if done in points else None,
                )
            iterate = run.average()
        return self._solution(payoffs, allowed, iterate, total)

    def _solution(
        self, payoffs: Payoffs, allowed: DeviationSet, average: SaddleIterate, iterations: int
    ) -> SaddleSolution:
        flow = self._flow
        occupancy = np.zeros(len(flow.reference))
        occupancy[flow.usable] = average.x
        folded_limits = average.multipliers @ (payoffs.limits / payoffs.cost_units) / _live_start(flow)
        point = occupancy, (average.values - folded_limits) * flow.live, average.multipliers
        binds = allowed.usage(average.x) > BINDING_USAGE
        return SaddleSolution(flow, payoffs, point, binds=binds, iterations=iterations)


def build_lagrangian(flow: Flow, payoffs: Payoffs) -> Lagrangian:
    """A limit is paid out as flow ends, which adds up to the same for every policy.

    Where no episode ends that is the paper's utility, (1 − γ) limit − cost.
    """
    paid = np.outer(payoffs.limits, _ending(flow) / _live_start(flow))
    units = np.append(payoffs.reward_unit, payoffs.cost_units)
    signals = np.vstack((payoffs.reward, paid - payoffs.costs)).T[flow.usable] / units
    return Lagrangian(
        pair_state=flow.pair_state[flow.usable].astype(np.int32),
        inverse_reference=1 / flow.reference[flow.usable],
        signals=np.ascontiguousarray(signals),
        noise_scales=1 / np.append(payoffs.reward_unit, -payoffs.cost_units),
        discount=float(flow.discount),
        value_bound=float(payoffs.value_bound(flow.horizon)),
        multiplier_bound=payoffs.multiplier_bound,
    )


def build_deviation_set(flow: Flow, payoffs: Payoffs, psi: float) -> DeviationSet:
    return DeviationSet(
        reference=flow.reference[flow.usable],
        caps=flow.caps(psi)[flow.usable],
        mass_limit=flow.mass_limit(psi),
        spread_limit=flow.spread_limit(psi, len(payoffs.limits)),
    )


def theorem_steps(flow: Flow, payoffs: Payoffs, psi: float, length: int) -> Steps:
    """Theorem 4.1, with each logarithm at least 1."""
    constraints, eta = len(payoffs.limits), 1 / sqrt(length)
    log_constraints, log_psi = max(log(max(constraints, 1)), 1), max(log(psi), 1)
    return Steps(
        values=eta / (payoffs.slater * sqrt(psi / int(flow.live.sum()))),
        multipliers=eta / (flow.horizon * sqrt(psi / log_constraints)),
        occupancy=eta * payoffs.slater / (flow.horizon * sqrt(flow.support(constraints) * psi / log_psi)),
    )


def theorem_start(flow: Flow, payoffs: Payoffs) -> SaddleIterate:
    constraints, reference = len(payoffs.limits), flow.reference[flow.usable]
    return SaddleIterate(
        values=np.zeros(len(flow.initial)),
        multipliers=np.ones(constraints) / (payoffs.slater * constraints),
        x=flow.support(constraints) / len(reference) * flow.horizon * reference,
    )


def default_steps(flow: Flow, length: int) -> Steps:
    """The theorem's form, sized for values that differ by about one reward and not for their bound."""
    eta = 1 / sqrt(length)
    return Steps(
        values=0.4 * eta * sqrt(flow.live.sum()) / flow.horizon,
        multipliers=6 * eta / flow.horizon,
        occupancy=4 * eta / sqrt(flow.usable.sum()),
    )


def default_start(flow: Flow, lagrangian: Lagrangian) -> SaddleIterate:
    """The logged occupancy, with V at the level where its mean advantage is 0: V moves slowly that way."""
    constraints, logged = lagrangian.signals.shape[1] - 1, flow.horizon * flow.reference[flow.usable]
    multipliers = np.ones(constraints) / (2 * constraints)
    earned = logged @ lagrangian.signals @ np.append(1, multipliers)
    ended = logged @ _ending(flow)[flow.usable]
    level = np.clip(earned / ended, -lagrangian.value_bound, lagrangian.value_bound) if ended > 0 else 0.0
    return SaddleIterate(values=np.where(flow.live, level, 0.0), multipliers=multipliers, x=logged)


def _ending(flow: Flow) -> Floats:
    """(K,) The share of a pair's flow that goes no further."""
    return 1 - flow.discount * (flow.successors @ flow.live)


def _live_start(flow: Flow) -> float:
    return float(flow.initial @ flow.live) or 1.0
