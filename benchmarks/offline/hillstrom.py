"""Whom to e-mail, learned from half of Kevin Hillstrom's MineThatData trial (2008) and judged on the other.

python -m benchmarks.offline.hillstrom FILE, where FILE is the challenge's CSV of 64,000 customers.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cmdpkit
from benchmarks.measure import print_table, timed
from cmdpkit.policies.protocol import AnyPolicy

FEATURES = ["recency", "history_segment", "history", "mens", "womens", "zip_code", "newbie", "channel"]
MAILED, NO_MAIL = 0.4, "No E-Mail"
SPEC = {
    "criterion": {"type": "finite_horizon", "horizon": 1},
    "maximize": "visit",
    "constraints": [{"signal": "mailed", "at_most": MAILED}],
    "prices": {"mailed": {NO_MAIL: 0, "Mens E-Mail": 1, "Womens E-Mail": 1}},
}


def read(trial: pd.DataFrame) -> cmdpkit.Log:
    return cmdpkit.read_log(trial, features=FEATURES, columns={"action": "treatment"})


def in_trial(policy: AnyPolicy, trial: pd.DataFrame) -> tuple[float, float, float]:
    """The rate of visits by the trial's known thirds, its standard error, and the share mailed."""
    chances = policy.predict_proba(trial)
    weight = chances[np.arange(len(trial)), trial["treatment"].map(policy.actions.index)]
    visits = np.average(trial["visit"], weights=weight)
    error = np.linalg.norm(weight * (trial["visit"] - visits)) / weight.sum()
    return float(visits), float(error), 1 - chances[:, policy.actions.index(NO_MAIL)].mean()


def halves(trial: pd.DataFrame, splits: int) -> Iterator[dict[str, object]]:
    for seed in range(splits):
        own = trial.sample(frac=0.5, random_state=seed)
        other = trial.drop(own.index)
        seconds, solution = timed(lambda own=own: cmdpkit.solve(SPEC, read(own)))
        visits, error, mailed = in_trial(solution.policy, other)
        rates = other.groupby("treatment")["visit"].mean()
        yield {
            "Split": seed,
            "Verdict": solution.result.certificate.verdict,
            "Rules": len(solution.policy.conditions),
            "Mailed": f"{mailed:.3f}",
            "Visits": f"{visits:.4f} ± {error:.4f}",
            "Best e-mail at random": f"{MAILED * rates.max() + (1 - MAILED) * rates[NO_MAIL]:.4f}",
            "Seconds": seconds,
        }


def targeted(trial: pd.DataFrame, splits: int) -> Iterator[dict[str, object]]:
    """Rows are dropped so that recent, big spenders get most of the mail. No propensity is given."""
    keen = 1 / (1 + np.exp(-(np.log(trial["history"] / 150) - (trial["recency"] - 6) / 3)))
    chance = np.where(trial["treatment"] == NO_MAIL, 1 - 0.9 * keen, 0.1 + 0.9 * keen)
    for seed in range(splits):
        campaign = trial[np.random.default_rng(seed).random(len(trial)) < chance]
        # Thinning also changes the mix of customers, so the full trial is drawn to the same mix.
        mix = (1 - 0.9 * keen) + 2 * (0.1 + 0.9 * keen)
        solution = cmdpkit.solve(SPEC, read(campaign))
        alike = trial.sample(frac=20, replace=True, weights=mix, random_state=seed)
        visits, _, mailed = in_trial(solution.policy, alike)
        objective, chances = solution.result.objective, solution.policy.predict_proba(campaign).mean(axis=0)
        rates = campaign.groupby("treatment")["visit"].mean()[list(solution.policy.actions)]
        yield {
            "Thinning": seed,
            "Verdict": solution.result.certificate.verdict,
            "Mailed": f"{mailed:.3f}",
            "Estimate": "{:.4f} ({:.4f} to {:.4f})".format(objective.value, *objective.interval),
            "In the full trial": f"{visits:.4f}",
            "By plain averages": f"{chances @ rates:.4f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    trial = pd.read_csv(arguments.file)
    print_table("Learned on one half, judged on the other", halves(trial, arguments.splits))
    print_table("Thinned into a targeted campaign", targeted(trial, arguments.splits))


if __name__ == "__main__":
    main()
