"""Rules within the budgets, by policy iteration on each signal's Q.

Near a policy, another's value is its own plus the occupancy-weighted gain in Q. Each step chooses the prices
at which the greedy policy's gains spend exactly the budgets, first among all policies and then among trees,
whose leaves get their chances from a small linear program. Q and the occupancy are averaged over the steps,
which keeps the iteration from overshooting. An action that the log seldom takes in a situation is penalised.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cmdpkit.common.arrays import Floats, Offsets
from cmdpkit.common.labels import Labels
from cmdpkit.data.spec import Spec
from cmdpkit.offline.features.bounds.estimator import DoublyRobust, FeatureEstimator, Grouped
from cmdpkit.offline.features.bounds.support import LEAST_PROPENSITY
from cmdpkit.offline.features.models.basis import ValueNetwork
from cmdpkit.offline.features.models.lstd import Solved
from cmdpkit.offline.features.nuisance import Nuisance
from cmdpkit.offline.features.sample import Column
from cmdpkit.offline.features.training.program import Linearised, least_prices, most_prices
from cmdpkit.offline.features.training.tree import Bins, Tree, grow, rules_of, without_dice
from cmdpkit.offline.study.curves import CurveWriter
from cmdpkit.offline.study.options import TreeOptions
from cmdpkit.offline.study.protocols import Aim, Trainer
from cmdpkit.offline.study.sides import Sides
from cmdpkit.policies.rules import RulePolicy

# The cases that a tree is grown on.
TREE_ROWS = 25_000
# Below this estimated propensity an action is penalised, by up to this many standard deviations of Q.
THIN, PENALTY = 0.015, 20.0
# The weight of the newest Q in the average.
STEP = 0.5
# Steps among all policies, on each of two bases, and then among trees, of which the first few move the
# splits.
FREE_STEPS, TREE_STEPS, REFINING_STEPS = 6, 5, 3
# The network's rounds go to the behaviour, to each of two free policies, and to a tree.
BASIS_SHARES = (0.25, 0.25, 0.25)
# The path's places, in margins by which the budgets are loosened, after one of these starts.
STARTS, PATH = (
    (-6.0, -3.0, -1.5),
    np.concatenate(([-3.0, -2.0, -1.5], np.arange(-1.1, 1.2, 0.15), [1.5, 2, 3, 5])),
)


class TreeTrainer(Trainer[Grouped]):
    estimator: FeatureEstimator

    def __init__(
        self,
        nuisance: Nuisance,
        columns: Sequence[Column],
        spec: Spec,
        actions: Labels,
        options: TreeOptions,
        whole: float,
        curves: CurveWriter,
    ) -> None:
        self._options, self._curves, self._actions, self._spec = options, curves, actions, spec
        self._sample, self._fold, rng = nuisance.sample, nuisance.own_fold(), nuisance.rng
        self._behaviour = nuisance.chances
        self.network: ValueNetwork = nuisance.network()
        self._fit_basis(self._behaviour, BASIS_SHARES[0] if self._sample.is_sequential else 1)
        self.estimator = FeatureEstimator([self._fold], spec, actions, whole, curves.tick)
        self._loss = Sides.of_loss(spec, self.estimator.seen)
        self._cases = np.sort(
            rng.permutation(len(self._sample))[: round(TREE_ROWS * max(len(self._sample) / 100_000, 1))]
        )
        self._bins = Bins(columns, self._sample.situations[self._cases])
        self._binned = self._bins(self._sample.situations)
        self._latest = self.estimator.of_terms(self._fold.terms(self._behaviour))
        self._surplus = self._margin = np.zeros(len(spec.budgets))
        self._q: Floats = self._solved.q.astype(np.float64)
        self._visits = self._solved.visits
        self._found: dict[Aim[Grouped], Linearised] = {}

    def policy(self, aim: Aim[Grouped]) -> Grouped:
        return self._grouped(self._program_for(aim), 0)

    def path(self, aim: Aim[Grouped]) -> Iterator[Grouped]:
        program = self._program_for(aim)
        unit = np.where(program.margin > 0, program.margin, 1)
        starts = {each: self._grouped(program, each) for each in STARTS}

        def risk(start: float) -> float:
            forecast = aim.forecast(lambda: starts[start], self.estimator.estimate(starts[start]))
            return float(((forecast - aim.sides.limit) / unit).max())

        start = min(STARTS, key=risk)
        yield (last := starts[start])
        for loosening in PATH[start < PATH]:
            policy = self._grouped(program, loosening)
            if policy.rules.digest() != last.rules.digest():
                yield (last := policy)

    def _program_for(self, aim: Aim[Grouped]) -> Linearised:
        if aim not in self._found:
            self._found[aim] = self._search(aim)
        return self._found[aim]

    def _search(self, aim: Aim[Grouped]) -> Linearised:
        """The first aim also shapes the basis, and later ones start from where the last one ended."""
        is_first, is_sequential = not self._found, self._sample.is_sequential
        same = [
            found
            for other, found in self._found.items()
            if np.array_equal(other.sides.limit, aim.sides.limit)
        ]
        tree = same[-1].tree.copy() if same else None
        if not is_first:
            self._forecast(aim, self._latest)
        if tree is None:
            self._improve_freely(
                aim, (FREE_STEPS if is_first else FREE_STEPS // 2) if is_sequential else 1, is_first
            )
        best: tuple[float, Linearised] | None = None
        for step in range(TREE_STEPS if tree is None and is_sequential else 2):
            q, weight, limits = self._linearise(aim.sides, self._cases)
            prices = least_prices(q, weight, limits)
            if step < REFINING_STEPS:
                tree = self._shaped(tree, (q[0] - np.tensordot(prices, q[1:], 1)).T * weight, weight)
            assert tree is not None
            leaf = tree.leaves(self._binned)
            gains = np.array(
                [
                    [np.bincount(leaf[self._cases], weight * each, len(tree.first)) for each in side.T]
                    for side in q
                ]
            )
            program = Linearised(
                tree.copy(),
                gains.transpose(0, 2, 1),
                q * weight[:, None],
                limits,
                self._margin,
                self._visits,
                most_prices(q, prices),
            )
            chances = program.chances(0)
            if is_reshaped := is_first and is_sequential and step == 1:
                self._fit_basis(chances[leaf], BASIS_SHARES[-1])
            estimate = self._evaluate(chances[leaf], STEP)
            excess = self._forecast(aim, estimate, program, STEP)
            self._report(aim.sides, prices)
            merit = -estimate.value(self._loss)[0] - prices @ (excess + 0.5 * np.abs(excess))
            if best is None or merit > best[0] or is_reshaped:
                spent = (program.gains[1:] * chances).sum(axis=(1, 2))
                best = (
                    merit,
                    replace(program, limits=spent - excess, margin=self._margin, visits=self._solved.visits),
                )
        assert best is not None
        return best[1]

    def _improve_freely(self, aim: Aim[Grouped], steps: int, shapes_basis: bool) -> None:
        """Among all policies. Each step goes only part of the way, to stay where the rows can judge."""
        for step in range(steps):
            q, weight, limits = self._linearise(aim.sides, slice(None))
            prices = least_prices(q[:, self._cases], weight, limits)
            policy = np.eye(self._sample.actions)[(q[0] - np.tensordot(prices, q[1:], 1)).argmax(axis=1)]
            if step < steps - 1:
                policy = STEP * policy + (1 - STEP) * self._solved.policy
            if shapes_basis and step in (1, 3):
                self._fit_basis(policy, BASIS_SHARES[1])
            self._forecast(
                aim,
                self._evaluate(policy, 1 if step < steps - 1 or steps == 1 else STEP),
                None,
                STEP if step else 1,
            )
            self._report(aim.sides, prices)

    def _fit_basis(self, policy: Floats, share: float) -> None:
        self.network.train(policy, share)
        self._fold.fit([self.network.basis_on()], None)

    def _evaluate(self, policy: Floats, step: float) -> DoublyRobust:
        """`step` is the weight of this policy's Q and occupancy in the averages."""
        self._curves.start_solve()
        self._latest = self.estimator.of_terms(self._fold.terms(policy))
        self._q = (1 - step) * self._q + step * self._solved.q
        self._visits = (1 - step) * self._visits + step * self._solved.visits
        return self._latest

    def _forecast(
        self, aim: Aim[Grouped], estimate: DoublyRobust, program: Linearised | None = None, step: float = 1
    ) -> Floats:
        """Gives how far it is past each budget, and keeps what the next step must leave room for."""
        sides = aim.sides
        forecast = aim.forecast(lambda: self._grouped(program, 0) if program else None, estimate)
        # With no finite forecast there is still a direction to go in: away from the budget.
        forecast = np.where(np.isfinite(forecast), forecast, sides.limit + np.abs(sides.limit))
        self._surplus = step * (forecast - sides.of(self._solved.value)) + (1 - step) * self._surplus
        self._margin = (forecast - estimate.value(sides)).clip(min=0)
        return forecast - sides.limit

    @property
    def _solved(self) -> Solved:
        return self._latest.folds[0].solved[0]

    def _linearise(self, sides: Sides, cases: Offsets | slice) -> tuple[Floats, Floats, Floats]:
        """(1 + I, cases, A) gains in the reward and the forecasts, the tree's weights, and the limits."""
        visits, behaviour, policy = self._visits, self._behaviour, self._solved.policy
        own = slice(len(visits))
        # A margin grows with the square of the weight that a row of the action would get.
        heaviness = np.append(visits, np.full(len(behaviour) - len(visits), visits.mean()))[
            :, None
        ] / behaviour.clip(min=LEAST_PROPENSITY)
        heaviness /= max(np.einsum("m,ma,ma->", visits, policy[own] ** 2, heaviness[own]), 1e-300)
        room = np.minimum(self._margin, self._surplus.clip(min=0))

        def gains(cases: Offsets | slice) -> Floats:
            q = np.moveaxis(
                np.concatenate((-self._loss.of(self._q[cases]), sides.of(self._q[cases])), axis=2), 2, 0
            )
            q -= np.einsum("sma,ma->sm", q, behaviour[cases])[..., None]
            penalty = (
                PENALTY
                * (q.std(axis=(1, 2), keepdims=True) + 1e-9)
                * (1 - behaviour[cases] / THIN).clip(min=0)
            )
            q[0] -= penalty[0]
            q[1:] += room[:, None, None] * heaviness[cases]
            return q

        # A little weight everywhere gives a sensible choice to the situations that the policy seldom meets.
        weight = (0.98 * visits[self._cases] + 0.02 * visits.mean()) * len(visits) / len(self._cases) + 1e-300
        q = gains(cases)
        now = np.einsum(
            "sma,ma,m->s", q[1:] if cases is self._cases else q[1:, self._cases], policy[self._cases], weight
        )
        return q, weight, now + sides.limit - self._surplus - sides.of(self._solved.value)

    def _shaped(self, tree: Tree | None, scores: Floats, weight: Floats) -> Tree:
        binned, is_category, tick = self._binned[:, self._cases], self._bins.is_category, self._curves.tick
        if tree is None:
            # Without dice, each budget may need one more split.
            leaves = self._options.max_rules - self._options.deterministic * len(self._spec.budgets)
            tree = grow(binned, scores, weight, leaves, is_category, tick)
            tree.refine(binned, scores, is_category, tick)
        tree.refine(binned, scores, is_category, tick)
        return tree

    def _grouped(self, program: Linearised, loosening: float) -> Grouped:
        tree, chances, rows = program.tree, program.chances(loosening), len(self._sample)
        binned, most = self._binned[:, self._cases], self._options.max_rules
        if self._options.deterministic:
            tree, chances = without_dice(tree, chances, binned, program.by_case, most, self._bins.is_category)
        is_reached = np.bincount(tree.leaves(binned), minlength=len(chances)) > 0
        conditions, leaves = zip(*rules_of(tree, self._bins, chances, is_reached), strict=True)
        rules = RulePolicy(
            actions=self._actions, conditions=conditions, chances=chances[[own[0] for own in leaves]]
        )
        columns = {each.name: (each.values, each.categories) for each in self._bins.columns}
        group = rules.rule_of(columns, len(self._bins.columns[0].values))
        own = group[self._sample.situations[:rows]]
        logged = np.bincount(
            own * len(self._actions) + self._sample.action, minlength=rules.chances.size
        ).reshape(rules.chances.shape)
        share = np.bincount(own, program.visits, len(conditions)) / (program.visits.sum() or 1)
        return Grouped(
            group,
            replace(
                rules,
                share=share.round(6),
                logged=(logged / logged.sum(axis=1, keepdims=True).clip(1)).round(6),
            ),
        )

    def _report(self, sides: Sides, prices: Floats) -> None:
        costs = sides.of(self._solved.value)
        self._curves.add(
            -self._loss.of(self._solved.value)[0],
            {"value": costs, "bound": costs + self._surplus, "lambda": prices},
        )
