"""The compiled steps of online learning, and Algorithm 1 of Kitamura et al. (2024) as a loop over them.

They share one file because Numba's cache does not notice a change to a function in another.

The paper scales each signal into [0, 1] and adds τ times the policy's entropy. Here the step sizes and
bonuses are scaled instead, and τ times the divergence from the uniform policy is subtracted. The two differ
by a constant at each step, so the iterates are the same, and in this form neither an early ending nor a
state with fewer actions needs a correction.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from cmdpkit.common.arrays import Floats
from cmdpkit.markov.sampling import Simulator
from cmdpkit.online.learners.experience import ENDED, EpisodeBatch, Experience, Iterate, Snapshots

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
# An action that is e⁵⁰ times less likely than another is never drawn, and changes no sum.
NEGLIGIBLE_LOG = -50.0


class Rule(NamedTuple):
    """The constants of the loop. At episode k the rates are multiplied by (k + 3) to minus their exponent."""

    policy_rate: float
    dual_rate: float
    bonus_scale: float
    bonus_log: float
    """ln(48X²AH/δ) for the Uniform-PAC bonus, and ln(K/δ) for the naive one."""
    log_actions: float
    greatest_multipliers: Floats
    """(J − 1,) H / b_gap, on the paper's scale, where one step pays from 0 to 1."""
    uniform_pac: bool = False
    rate_exponent: float = 0.0
    regularization: float = 0.0
    regularization_exponent: float = 0.0


def draw_chances(rng: np.random.Generator, episodes: int, horizon: int) -> Floats:
    """The randomness of each episode: for its first state, then for each action and each outcome."""
    return rng.random((episodes, 1 + 2 * horizon))


@njit(inline="always")
def _draw(sums: Floats, first: int, stop: int, chance: float) -> int:
    """The row from `first` to `stop` whose share of the running sums holds `chance`."""
    target = sums[first] + chance * (sums[stop] - sums[first])
    size = stop - first
    while size > 1:
        half = size >> 1
        first += half * (sums[np.uint64(first + half)] <= target)
        size -= half
    return first


@kernel
def simulate(
    simulator: Simulator, iterate: Iterate, chances: Floats, out: EpisodeBatch, first: int, stop: int
) -> None:
    """Play the policy for episodes `first` to `stop` of `out`."""
    policy, state_first = iterate.policy, iterate.state_first
    for episode in range(first, stop):
        row = out.first[episode]
        state = _draw(simulator.initial_sums, 0, len(state_first) - 1, chances[episode, 0])
        out.start[episode] = state
        for step in range(len(policy)):
            if state == ENDED or state_first[state] == state_first[state + 1]:
                break
            pair, left = state_first[state], chances[episode, 1 + 2 * step]
            for each in range(pair, state_first[state + 1]):
                pair = each if (left >= 0) & (policy[step, each] > 0) else pair
                left -= policy[step, each]
            layer = min(step, len(simulator.first) - 1)
            chance = chances[episode, 2 + 2 * step]
            outcome = _draw(
                simulator.sums, simulator.first[layer, pair], simulator.first[layer, pair + 1], chance
            )
            state = max(simulator.next_state[outcome], ENDED)
            out.pair[row], out.next_state[row] = pair, state
            for j in range(out.utility.shape[1]):
                out.utility[row, j] = simulator.signals[j, outcome]
            row += 1
        out.first[episode + 1] = row


@kernel
def record(data: Experience, episodes: EpisodeBatch, horizon: int, first: int, stop: int) -> None:
    """Count episodes `first` to `stop`. `data` must have room for their steps."""
    last_layer = len(data.visits) - 1
    for episode in range(first, stop):
        begin, end = episodes.first[episode], episodes.first[episode + 1]
        data.episodes[0] += 1
        data.starts[episodes.start[episode]] += 1
        state = ENDED
        for row in range(begin, end):
            layer, pair = min(row - begin, last_layer), episodes.pair[row]
            data.visits[layer, pair] += 1
            for j in range(episodes.utility.shape[1]):
                surprise = episodes.utility[row, j] - data.mean[layer, j, pair]
                data.mean[layer, j, pair] += surprise / data.visits[layer, pair]
                data.scatter[layer, j, pair] += surprise * (
                    episodes.utility[row, j] - data.mean[layer, j, pair]
                )
            state = episodes.next_state[row]
            if state == ENDED:
                break
            place, size, at = np.int64(data.place[layer, pair]), np.int64(data.successors[layer, pair]), 0
            while at < size and data.successor[np.uint64(place + at)] != state:
                at += 1
            if at == size:
                if size & (size - 1) == 0:
                    for each in range(size):
                        data.successor[data.used[0] + each] = data.successor[place + each]
                        data.times[data.used[0] + each] = data.times[place + each]
                    data.place[layer, pair] = place = data.used[0]
                    data.used[0] += max(2 * size, 1)
                data.successor[place + at] = state
                data.successors[layer, pair] += 1
            data.times[place + at] += 1
        for j in range(episodes.utility.shape[1]):
            total = 0.0
            # The steps after an early ending pay zero.
            for row in range(begin, min(end + (state == ENDED), begin + horizon)):
                utility = episodes.utility[row, j] if row < end else 0.0
                total += utility
                data.step_range[0, j] = min(data.step_range[0, j], utility)
                data.step_range[1, j] = max(data.step_range[1, j], utility)
            data.total_range[0, j] = min(data.total_range[0, j], total)
            data.total_range[1, j] = max(data.total_range[1, j], total)


@kernel
def evaluate(
    data: Experience,
    iterate: Iterate,
    bonus: Floats,
    weight: Floats,
    untried: Floats,
    cap: Floats,
    tau: float,
) -> None:
    """Algorithm 2, for all utilities: Q = min(mean + weight·bonus + P̄V, cap), with τ on the objective only.

    `weight` is (J,). `cap` and `untried`, the Q of a pair never tried, are (H, J).
    """
    policy, q, v = iterate.policy, iterate.q, iterate.v
    utilities, pairs = q.shape[1:]
    for step in range(len(policy) - 1, -1, -1):
        layer = min(step, len(data.visits) - 1)
        # The time goes here, so two utilities share each pass over the successors.
        for i in range(0, utilities, 2):
            j = min(i + 1, utilities - 1)
            for pair in range(pairs):
                sum_i = sum_j = 0.0
                place = np.uint64(data.place[layer, pair])
                for at in range(place, place + data.successors[layer, pair]):
                    sum_i += data.times[at] * v[step + 1, i, data.successor[at]]
                    sum_j += data.times[at] * v[step + 1, j, data.successor[at]]
                q[step, i, pair], q[step, j, pair] = sum_i, sum_j
        for j in range(utilities):
            scale, greatest, if_untried = weight[j], cap[step, j], untried[step, j]
            temperature = 0.0 if j else tau * iterate.unit[0]
            for pair in range(pairs):
                visits = data.visits[layer, pair]
                value = data.mean[layer, j, pair] + scale * bonus[layer, pair] + q[step, j, pair] / visits
                q[step, j, pair] = min(value, greatest) if visits > 0 else if_untried
            for state in range(v.shape[2]):
                v[step, j, state] = 0.0
            for pair in range(pairs):
                value = q[step, j, pair] - temperature * iterate.log_ratio[step, pair]
                v[step, j, np.uint32(iterate.pair_state[pair])] += policy[step, pair] * value


@kernel
def _exp(x: float) -> float:
    """For x from NEGLIGIBLE_LOG to 0, to 13 digits. Unlike math.exp, it compiles to vector code.

    On the paper's benchmark, a job of 10⁵ episodes under its preset takes 1.6 s, and 1.8 s with math.exp.
    """
    x /= 256
    series = 1.0
    for power in range(10, 0, -1):
        series = 1 + series * (x * (1 / power))
    for _ in range(8):
        series *= series
    return series


@kernel
def ascend(iterate: Iterate, eta: float, tau: float) -> None:
    """Equation 4, the policy's mirror ascent."""
    policy, log_ratio, uniform = iterate.policy, iterate.log_ratio, iterate.uniform
    states, pairs = len(iterate.state_first) - 1, policy.shape[1]
    top, total = np.empty(states), np.empty(states)
    for step in range(len(policy)):
        for j in range(len(iterate.unit)):
            kept = 1.0 if j else 1 - eta * tau
            rate = eta * (iterate.multipliers[j - 1] if j else 1.0) / iterate.unit[j]
            for pair in range(pairs):
                log_ratio[step, pair] = kept * log_ratio[step, pair] + rate * iterate.q[step, j, pair]
        for state in range(states):
            top[state], total[state] = -np.inf, 0.0
        for pair in range(pairs):
            owner = np.uint32(iterate.pair_state[pair])
            top[owner] = max(top[owner], log_ratio[step, pair] if uniform[step, pair] > 0 else -np.inf)
        for pair in range(pairs):
            log_ratio[step, pair] -= top[np.uint32(iterate.pair_state[pair])]
        for pair in range(pairs):
            behind = min(log_ratio[step, pair], 0.0)
            odds = _exp(max(behind, NEGLIGIBLE_LOG))
            policy[step, pair] = uniform[step, pair] * odds if behind > NEGLIGIBLE_LOG else 0.0
        for pair in range(pairs):
            total[np.uint32(iterate.pair_state[pair])] += policy[step, pair]
        for state in range(states):
            top[state], total[state] = math.log(total[state]), 1 / total[state]
        for pair in range(pairs):
            owner = np.uint32(iterate.pair_state[pair])
            policy[step, pair] *= total[owner]
            log_ratio[step, pair] -= top[owner]


@kernel
def _refresh_bonus(data: Experience, rule: Rule, layer: int, pair: int) -> None:
    """Equation 3 in the form of appendix H.1, or equation 10. An ending counts as one more next state."""
    visits = data.visits[layer, pair]
    if rule.uniform_pac:
        llnp = math.log(math.log(max(2 * visits, math.e)))
        phi = min(1.0, math.sqrt(2 * (llnp + rule.bonus_log) / visits))
        roots, endings = 0.0, visits
        for at in range(data.place[layer, pair], data.place[layer, pair] + data.successors[layer, pair]):
            roots += math.sqrt(data.times[at])
            endings -= data.times[at]
        roots = (roots + math.sqrt(endings)) / math.sqrt(visits)
        data.bonus[layer, pair] = 2 * roots * phi + 5 * len(data.starts) * phi**2
    else:
        data.bonus[layer, pair] = rule.bonus_log / visits + math.sqrt(rule.bonus_log / visits)


@kernel
def learn(
    simulator: Simulator,
    data: Experience,
    iterate: Iterate,
    rule: Rule,
    thresholds: Floats,
    chances: Floats,
    out: EpisodeBatch,
    kept: Snapshots,
) -> None:
    """Algorithm 1: one update and one episode for each row of `chances`."""
    horizon, unit, multipliers = len(iterate.policy), iterate.unit, iterate.multipliers
    weight, cap = np.empty(len(unit)), np.empty((horizon, len(unit)))
    copied = 0
    for episode in range(len(chances)):
        played = data.episodes[0]
        decay = (played + 4.0) ** -rule.rate_exponent
        tau = rule.regularization * (played + 4.0) ** -rule.regularization_exponent
        for j in range(len(unit)):
            least, most = data.step_range[0, j], data.step_range[1, j]
            unit[j] = most - least if most > least else 1.0
            entropy = 0.0 if j else tau * rule.log_actions
            weight[j] = rule.bonus_scale * (1 + entropy) * horizon * unit[j]
            for step in range(horizon):
                cap[step, j] = (horizon - step) * (least + unit[j]) + entropy * unit[j]

        evaluate(data, iterate, data.bonus, weight, cap, cap, tau)
        ascend(iterate, rule.policy_rate * decay, tau)
        for n in range(len(multipliers)):
            value = 0.0 if played else cap[0, n + 1]
            for state in range(len(data.starts) if played else 0):
                value += data.starts[state] / played * iterate.v[0, n + 1, state]
            gradient = (thresholds[n] - value) / unit[n + 1] - tau * multipliers[n]
            greatest = (1 + tau * rule.log_actions) * rule.greatest_multipliers[n]
            multipliers[n] = min(max(multipliers[n] + rule.dual_rate * decay * gradient, 0.0), greatest)

        if copied < len(kept.episodes) and kept.episodes[copied] == episode:
            for step in range(horizon):
                for pair in range(iterate.policy.shape[1]):
                    kept.policies[copied, step, pair] = iterate.policy[step, pair]
            copied += 1
        simulate(simulator, iterate, chances, out, episode, episode + 1)
        record(data, out, horizon, episode, episode + 1)
        for step in range(out.first[episode + 1] - out.first[episode]):
            _refresh_bonus(data, rule, min(step, len(data.visits) - 1), out.pair[out.first[episode] + step])
