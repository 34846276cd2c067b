"""Episodes a second of online learning, beside a vectorised NumPy loop, and how time and memory scale."""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np

from benchmarks.measure import add_clock_option, in_fresh_process, print_table, timed
from cmdpkit.algorithms import prepare
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.examples.uopt_benchmark import uopt_benchmark
from examples import live_learner
from tests.harness.services import Embedded
from tests.online.reference import PaperLoop, decaying_rates, dense_model, uniform_pac_bonus

JOBS = {
    "`uopt-rpgpd`, defaults": ("uopt-rpgpd", {}),
    "`uopt-rpgpd`, preset `paper`": ("uopt-rpgpd", {"preset": "paper"}),
    "The same, with every iterate scored": ("uopt-rpgpd", {"preset": "paper", "evaluate_every": 1}),
    "`opt-primal-dual`": ("opt-primal-dual", {}),
}


def numpy_rate(problem, clock, episodes=3000):
    """Algorithm 1 alone. Unlike a job, it scores no policy and finds no optimum."""
    (transition, means), spec = dense_model(problem), problem.spec
    horizon, states, actions = transition.shape[:3]
    paper = PaperLoop(
        np.array([means[name] for name in spec.signals]),
        np.array([budget.limit for budget in spec.budgets]),
        int(next(iter(spec.initial))),
        rates=decaying_rates(0.53, 0.4),
        bonus=uniform_pac_bonus(states, actions, horizon, 0.1),
        scale=1e-3,
        cap=1e4,
    )
    sums, rng = transition.cumsum(axis=-1), np.random.default_rng(0)

    def learn():
        for chances in rng.random((episodes, horizon, 2)):
            paper.update()
            choices, visited, taken = paper.pi.cumsum(axis=-1), [paper.x1], []
            for step, (for_action, for_state) in enumerate(chances.tolist()):
                taken.append(choices[step, visited[-1]].searchsorted(for_action))
                visited.append(sums[step, visited[-1], taken[-1]].searchsorted(for_state))
            paper.observe(np.array(visited[:-1]), np.array(taken), np.array(visited[1:]))

    return episodes / timed(learn, 3, clock)[0]


def job_rate(problem, algorithm, options, episodes, repeats=1, clock=time.perf_counter):
    prepare(algorithm, uopt_benchmark(3, 2, 2), options=options | {"episodes": 10}).run()
    seconds, _ = timed(
        lambda: prepare(algorithm, problem, options=options | {"episodes": episodes}).run(), repeats, clock
    )
    return episodes / seconds


def speed_rows(clock):
    for constraints in (None, 3):
        problem = uopt_benchmark(independent=constraints, seed=50)
        baseline = numpy_rate(problem, clock)
        for name, (algorithm, options) in JOBS.items():
            rate = job_rate(problem, algorithm, options, 100_000, repeats=3, clock=clock)
            yield {
                "Whole job": name,
                "Constraints": constraints or 1,
                "Episodes/s": rate,
                "NumPy loop": baseline,
                "Ratio": rate / baseline,
            }


def large_job(states, options, episodes):
    problem = random_cmdp(states, 3, criterion={"type": "finite_horizon", "horizon": 10}, seed=50)
    return episodes / job_rate(problem, "uopt-rpgpd", options | {"changes_with_step": True}, episodes)


def scaling_rows():
    for states in (250, 1000, 4000):
        safe, safe_mb = in_fresh_process(large_job, states, {}, 100_000)
        paper, paper_mb = in_fresh_process(large_job, states, {"preset": "paper"}, 5000)
        yield {
            "States": states,
            "Defaults, 10⁵ episodes (s)": safe,
            "Peak MB": safe_mb,
            "`paper`, 5,000 episodes (s)": paper,
            "Its peak MB": paper_mb,
            "A dense P̄ alone (MB)": 10 * states * 3 * states * 8 / 2**20,
        }


def live_rows():
    """Against the time that Gymnasium takes to play the episodes that are posted."""
    with TemporaryDirectory() as folder, Embedded(Path(folder), workers=1) as service:
        http = service.http
        learner, player = live_learner.create_learner(http), live_learner.Player(http)
        for index in range(10):
            player.play(learner, f"first-{index}", 100)
        for size in (10, 1000):
            whole, batch = timed(lambda size=size: player.play(learner, uuid4().hex, size), 5)
            again = partial(live_learner.call, http, "POST", f"{learner}/episodes")
            posting = timed(lambda batch=batch, again=again: again(batch | {"id": uuid4().hex}), 5)[0]
            yield {
                "Episodes in a batch": size,
                "Posting (ms)": 1000 * posting,
                "Share of a round": posting / whole,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates-only", action="store_true", help="print only the first table")
    add_clock_option(parser)
    arguments = parser.parse_args()
    print_table(
        "Online learning: 30 states, 3 actions, horizon 10, 10⁵ episodes", speed_rows(arguments.clock)
    )
    if arguments.rates_only:
        return
    print_table(
        "Online learning: 3 actions, 5 successors, horizon 10, each step learned apart", scaling_rows()
    )
    print_table("A live learner on FrozenLake: a round fetches, plays and posts", live_rows())


if __name__ == "__main__":
    main()
