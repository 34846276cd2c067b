"""Redraw Figure 1 of Kitamura et al. (2024) over several seeds, at the printed bonus and at a smaller one."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measure import print_table
from cmdpkit.algorithms import prepare
from cmdpkit.examples.uopt_benchmark import uopt_benchmark

PAPER = {"preset": "paper"}
# Name, algorithm, options, colour.
LINES = (
    ("OptPrimalDual", "opt-primal-dual", {}, "#999999"),
    ("No regularisation", "uopt-rpgpd", PAPER | {"regularize": False}, "#e69f00"),
    ("No Uniform-PAC bonus", "uopt-rpgpd", PAPER | {"bonus": "naive"}, "#56b4e9"),
    ("No adjustment", "uopt-rpgpd", PAPER | {"adjust_rates": False}, "#cc79a7"),
    ("UOpt-RPGPD as printed", "uopt-rpgpd", PAPER, "#d55e00"),
    ("Our defaults", "uopt-rpgpd", None, "#00553e"),
)
SCALES = {1e-3: "bonus × 10⁻³, as printed", 1e-5: "bonus × 10⁻⁵"}
PANELS = {"gap": "Optimality gap", "violation:utility": "Constraint violation"}


def curves(algorithm, options, seeds):
    """Each name's values, as (seeds, points)."""
    runs = []
    for seed in range(1000, 1000 + seeds):
        problem, points = uopt_benchmark(seed=seed), []
        # The safest policy earns twice the threshold, so the threshold is also the true b_gap.
        known = {} if options is None else options | {"b_gap": problem.spec.constraints[0].at_least}
        prepare(algorithm, problem, options=known).run(
            seed, lambda _, point=None, to=points: to.append(point)
        )
        runs.append([point for point in points if point])
    return {
        name: np.array([[point[name] for point in run] for run in runs]) for name in ("iteration", *PANELS)
    }


def draw(axes, curve, name, colour):
    episodes = curve["iteration"][0]
    for panel, values in zip(axes, (curve[key] for key in PANELS), strict=True):
        panel.plot(episodes, values[0], color=colour, linewidth=1.1, label=name)
        panel.fill_between(
            episodes, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.15, linewidth=0
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("docs/images/uopt-figure-1.png"))
    arguments = parser.parse_args()

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    grid = figure.subplots(len(SCALES), len(PANELS), sharex=True)
    rows = {name: {"Algorithm": name} for name, *_ in LINES}
    ours = curves("uopt-rpgpd", None, arguments.seeds)
    for axes, (scale, caption) in zip(grid, SCALES.items(), strict=True):
        for name, algorithm, options, colour in LINES:
            curve = (
                ours
                if options is None
                else curves(algorithm, options | {"bonus_scale": scale}, arguments.seeds)
            )
            draw(axes, curve, name, colour)
            late = curve["violation:utility"][:, curve["iteration"][0] > 80_000]
            rows[name][caption] = f"{late.mean():+.3f} ± {late.std(axis=1).mean():.3f}"
        for panel, title in zip(axes, PANELS.values(), strict=True):
            panel.axhline(0, color="black", linewidth=0.5)
            panel.set(title=f"{title} ({caption})", xlim=(0, 100_000), ylim=(-1.5, 1.5))
    figure.supxlabel("Episodes", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.out, dpi=90)
    print_table(
        "Violation over the last 20,000 episodes: its mean ± its deviation within a run", rows.values()
    )


if __name__ == "__main__":
    main()
