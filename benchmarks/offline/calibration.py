"""How often a policy that is certified at 95% confidence breaks a budget on the true model."""

import argparse
from collections.abc import Iterator

import numpy as np

import cmdpkit
from benchmarks.measure import print_table
from tests.problems.calibration_families import FAMILIES, Case

SIZES = (2_000, 20_000, 200_000)
FRONTIER_FAMILIES = (
    "Slippery lake, episodes",
    "Rare catastrophe, states not listed",
    "Machine, one long trajectory",
)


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


def frontiers(seeds: range, only: str) -> Iterator[dict[str, object]]:
    """The worst that a reader could do is to pick a corner whose bound is wrong, if there is one."""
    for name in FRONTIER_FAMILIES:
        if only in name:
            corners, wrong = np.array([_corners(FAMILIES[name](20_000, seed)) for seed in seeds]).T
            yield {
                "Family": name,
                "Median corners": int(np.median(corners)),
                "Some bound is wrong": wrong.sum(),
            }


def _corners(case: Case) -> tuple[int, bool]:
    solution = cmdpkit.solve(case.truth, case.log, algorithm="frontier", options=case.options)
    corners = solution.result.frontier.corners if solution.result.frontier else []
    truths = [cmdpkit.solve(case.truth, policy=each).result.certificate for each in solution.corners]
    return len(corners), any(
        truth.constraints[0].value > corner.bound for truth, corner in zip(truths, corners, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--basis", default="large_sample")
    parser.add_argument("--only", default="", help="Run the families whose name has this in it.")
    arguments = parser.parse_args()
    rows = study(range(arguments.seeds), arguments.rows, arguments.basis, arguments.only)
    print_table(f"Calibration of {arguments.basis}, {arguments.seeds} seeds to a cell", rows)
    print_table("Frontiers from 20,000 rows", frontiers(range(arguments.seeds), arguments.only))


if __name__ == "__main__":
    main()
