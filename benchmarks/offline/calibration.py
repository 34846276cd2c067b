"""How often a policy that is certified at 95% confidence breaks a budget on the true model."""

import argparse
from collections.abc import Iterator

import numpy as np

from benchmarks.measure import print_table
from tests.problems.calibration_families import FAMILIES

SIZES = (2_000, 20_000, 200_000)


def study(seeds: range, sizes: list[int], basis: str, only: str) -> Iterator[dict[str, object]]:
    """Even seeds have a `next_state` column, and odd ones do not."""
    for name, family in FAMILIES.items():
        for rows in sizes if only in name else ():
            runs = [family(rows, seed).run(basis=basis, next_state=seed % 2 == 0) for seed in seeds]
            certified, safe, refuted = np.array(runs).T
            false = certified & ~safe
            yield {
                "Family": name,
                "Rows": rows,
                "Certified": f"{certified.mean():.1%}",
                "Certified but unsafe, with `next_state`": f"{false[::2].mean():.0%}",
                "The same without": f"{false[1::2].mean():.0%}",
                "Called not Markov": f"{refuted.mean():.1%}",
                "Not certified and unsafe": f"{(~certified & ~safe).mean():.1%}",
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--basis", default="large_sample")
    parser.add_argument("--only", default="", help="Run the families whose name has this in it.")
    arguments = parser.parse_args()
    rows = study(range(arguments.seeds), arguments.rows, arguments.basis, arguments.only)
    print_table(f"Calibration of {arguments.basis}, {arguments.seeds} seeds to a cell", rows)


if __name__ == "__main__":
    main()
