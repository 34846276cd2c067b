"""How often a log of the size that the advice names leads to a certificate."""

import argparse
from collections.abc import Iterator
from math import ceil

import numpy as np

from benchmarks.measure import print_table
from tests.problems.calibration_families import FAMILIES

FIRST_ROWS = 2_000
# Advice beyond this is counted, but not followed.
MOST_ROWS = 500_000


def study(seeds: int) -> Iterator[dict[str, object]]:
    for name, family in FAMILIES.items():
        sizes, certified = [], []
        for seed in range(seeds):
            trial = family(FIRST_ROWS, seed)
            if (advice := trial.learn().result.advice) is None:
                continue
            sizes.append(rows := advice.estimated_rows_needed or np.inf)
            if rows <= MOST_ROWS:
                # A family's logs are only roughly as long as asked.
                certified.append(family(ceil(rows * FIRST_ROWS / len(trial.log)), seed).run()[0])
        yield {
            "Family": name,
            "Not certified": len(sizes),
            "Median advice": float(np.median(sizes)),
            "Followed": len(certified),
            "Then certified": sum(certified),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    print_table(f"Following the advice on about {FIRST_ROWS:,} rows", study(parser.parse_args().seeds))


if __name__ == "__main__":
    main()
