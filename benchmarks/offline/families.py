"""The scores of learned policies on unlike families, where the logged behaviour has 0 and the optimum 1."""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np

import cmdpkit
from benchmarks.measure import print_table
from tests.problems.families import FAMILIES, Family
from tests.problems.untuned_families import UNTUNED

ALL = UNTUNED | FAMILIES
# Past the seeds that settings were chosen on.
FIRST_SEED = 1_000


def run(family: Family, rows: int, seed: int) -> tuple[float, ...]:
    log = family.log(rows, seed)
    solution = cmdpkit.solve(family.problem, log, options=family.options)
    score, is_safe = family.judge(solution.policy)
    guess = family.judge(solution.best_guess)[0] if solution.best_guess else score
    is_certified = solution.result.certificate.verdict == "certified"
    return score, max(score, guess), is_certified, is_safe, *family.judge(family.plain_optimum(log))


def study(names: list[str], sizes: list[int], seeds: int) -> Iterator[dict[str, object]]:
    for name, rows in product(names, sizes):
        runs = np.array([run(ALL[name](), rows, FIRST_SEED + at) for at in range(seeds)])
        score, better, certified, safe, plain, plain_safe = runs.T
        yield {
            "Family": name,
            "Rows": rows,
            "Score": f"{np.median(score):.2f}",
            "With `best_guess`": f"{np.median(better):.2f}",
            "Certified": int(certified.sum()),
            "Over budget": int((1 - safe).sum()),
            "Certified but over": int(certified @ (1 - safe)),
            "Plain optimum": f"{np.median(plain):.2f}",
            "Its runs over budget": int((1 - plain_safe).sum()),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=ALL, default=list(ALL))
    parser.add_argument("--rows", nargs="+", type=int, default=[3_000, 10_000, 30_000, 100_000])
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    rows = study(arguments.families, arguments.rows, arguments.seeds)
    print_table(f"Medians and counts of {arguments.seeds} logs", rows)


if __name__ == "__main__":
    main()
