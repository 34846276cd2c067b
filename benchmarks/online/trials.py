"""How often a trial that is read after every batch errs, and how soon it sees a drift."""

import argparse

import numpy as np

import cmdpkit
from benchmarks.measure import print_table

POLICY = cmdpkit.read_policy([{"state": "open", "action": each, "probability": 0.5} for each in "ab"])
LOOKS, EPISODES = 200, 100


def looks(seed, rate, limit, count=LOOKS, drift=None):
    """The verdict after each batch. An episode costs 1 with the chance `rate`, or `drift` from half-way."""
    spec = {
        "criterion": {"type": "finite_horizon", "horizon": 1},
        "maximize": "cost",
        "constraints": [{"signal": "cost", "at_most": limit}],
        "ranges": {"cost": [0, 1]},
    }
    trial, rng, zeros = cmdpkit.Trial(spec, POLICY), np.random.default_rng(seed), np.zeros(EPISODES, np.int32)
    for look in range(count):
        chance = drift if drift and look >= count // 2 else rate
        batch = cmdpkit.Log(
            states=("open",),
            actions=("a", "b"),
            state=zeros,
            action=rng.integers(2, size=EPISODES, dtype=np.int32),
            next_state=zeros,
            terminated=zeros == 0,
            signals={"cost": 1.0 * (rng.random(EPISODES) < chance)},
        )
        yield trial.add(batch).verdict


def wrong_verdicts(runs):
    """At the budget itself, any verdict is wrong for some policy next to it, which is the hardest case."""
    for limit in (0.5, 0.05):
        seen = [set(looks(seed, limit, limit)) for seed in range(runs)]
        yield {
            "Budget": limit,
            "Ever certified": f"{np.mean(['certified' in each for each in seen]):.1%}",
            "Ever violated": f"{np.mean(['violated' in each for each in seen]):.1%}",
        }


def delays(runs):
    for times in (1.25, 2):
        found = []
        for seed in range(runs):
            verdicts = enumerate(looks(seed, 0.025, 0.05, drift=0.05 * times), 1 - LOOKS // 2)
            found.append(next((look for look, verdict in verdicts if verdict == "violated"), np.inf))
        yield {
            "Cost after the drift, over the budget": times,
            "Violated": f"{np.isfinite(found).mean():.0%}",
            "Median episodes after the drift": EPISODES * np.median(found),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print_table(f"A policy at its budget, {runs:,} runs of {LOOKS} looks", wrong_verdicts(runs))
    print_table("Half of a budget of 0.05 for 10,000 episodes, and then a drift", delays(runs // 10))


if __name__ == "__main__":
    main()
