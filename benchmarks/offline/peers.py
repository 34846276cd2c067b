"""Rules for single decisions, beside EconML's doubly robust policy tree. Needs `pip install econml`."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from econml.policy import DRPolicyTree
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import cmdpkit
from benchmarks.measure import print_table
from tests.problems.worlds import Offer, frame_of, true_values

WORLD, ROWS, SEEDS = Offer(), 50_000, 5
FEATURES = list(WORLD.features)
# EconML has no budget, so the cost gets a price, which is found by bisection.
FITS, HIGHEST_PRICE = 7, 8.0


class PricedTree:
    actions = WORLD.actions

    def __init__(self, log: pd.DataFrame) -> None:
        low, high, action = 0.0, HIGHEST_PRICE, log["action"].astype(int)
        for _ in range(FITS):
            price = (low + high) / 2
            # These models are far quicker than its defaults.
            tree = DRPolicyTree(
                max_depth=5,
                model_regression=HistGradientBoostingRegressor(),
                model_propensity=LogisticRegression(),
                random_state=0,
            )
            tree.fit(log["reward"] - price * log["cost"], action, X=log[FEATURES])
            if (
                np.mean((tree.predict(log[FEATURES]) == action) * log["cost"] / log["propensity"])
                > WORLD.budget
            ):
                low = price
            else:
                high, self._tree = price, tree

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        return np.eye(len(self.actions))[self._tree.predict(rows[FEATURES])]


def rules(log: pd.DataFrame) -> cmdpkit.RulePolicy:
    return cmdpkit.solve(WORLD.spec(), cmdpkit.read_log(log, features=FEATURES)).policy


def study() -> Iterator[dict[str, object]]:
    cases = pd.DataFrame(WORLD.shown(WORLD.start(1_000_000, np.random.default_rng(0))))
    for name, learn in {"cmdpkit": rules, "EconML": PricedTree}.items():
        runs = []
        for seed in range(SEEDS):
            log, start = frame_of(WORLD, ROWS, seed), time.process_time()
            policy, learned = learn(log), time.process_time()
            policy.predict_proba(cases)
            runs.append(
                (learned - start, time.process_time() - learned, *true_values(WORLD, policy, 400_000)[0])
            )
        seconds, deciding, reward, cost = np.array(runs).T
        yield {
            "Method": name,
            "CPU seconds": float(np.median(seconds)),
            "Median reward": float(np.median(reward)),
            "Over budget": f"{(cost > WORLD.budget).sum()} of {SEEDS}",
            "Million decisions a second": 1 / float(np.median(deciding)),
        }


if __name__ == "__main__":
    print_table(f"{ROWS:,} offers", study())
