"""Learn a treatment from stays simulated with ICU-Sepsis (Choudhary, Gupta and Thomas, 2024; MIT licence)."""

import argparse
from collections.abc import Iterator

import numpy as np

from benchmarks.measure import print_table
from cmdpkit.algorithms import prepare
from cmdpkit.markov.sampling import sample_log
from examples.icu_sepsis_dose import PROMISE, icu_sepsis
from tests.problems.small_models import is_unsafe


def study(seeds: int) -> Iterator[dict[str, object]]:
    problem, ward, clinicians = icu_sepsis()
    for stays, runs in ((17_000, seeds), (170_000, -(-seeds // 7))):
        logs = (sample_log(ward, clinicians, episodes=stays, seed=seed) for seed in range(runs))
        results = [prepare("adaptive-dpdl", problem, log=log, options=PROMISE).run().result for log in logs]
        certified = [each for each in results if each.certificate.verdict == "certified"]
        survival = np.array([each.objective.true_value for each in results])
        dose = np.array([each.certificate.constraints[0].true_value for each in results])
        yield {
            "Stays": stays,
            "Certified": f"{len(certified)} of {runs}",
            "Over budget": sum(map(is_unsafe, results)),
            "Certified but over": sum(map(is_unsafe, certified)),
            "True survival": f"{survival.min():.3f} to {survival.max():.3f}",
            "True dose": f"{dose.min():.2f} to {dose.max():.2f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    print_table("ICU-Sepsis, with a dose of at most 1", study(parser.parse_args().seeds))


if __name__ == "__main__":
    main()
