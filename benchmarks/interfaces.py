"""Every algorithm through the library, the command line and HTTP, from CSV files to a saved policy."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

import cmdpkit
from benchmarks.measure import in_fresh_process, print_table, timed
from benchmarks.service.services import started
from cmdpkit.cli.output import write_policy
from cmdpkit.examples.grid import grid
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.examples.simulator import Simulator
from tests.harness.services import CMDPKIT
from tests.problems.untuned_worlds import Battery, Clinic

HORIZON = {"type": "finite_horizon", "horizon": 20}


@dataclass(frozen=True)
class Case:
    name: str
    algorithm: str
    problem: Callable[[int, int], cmdpkit.Problem] | Simulator
    """Of a number of states and a seed, or a system with features."""
    states: tuple[int, int]
    """Small and large. With features, the episodes."""
    rows_per_state: int = 0
    options: dict[str, Any] = field(default_factory=dict)


def random(criterion: dict[str, Any] | None = None) -> Callable[[int, int], cmdpkit.Problem]:
    return lambda states, seed: random_cmdp(states, 5, constraints=2, criterion=criterion, seed=seed)


def square(gamma: float | None) -> Callable[[int, int], cmdpkit.Problem]:
    return lambda states, seed: grid(round(states**0.5), gamma=gamma, seed=seed)


CASES = (
    Case("plan, discounted", "plan", random(), (25, 40_000)),
    Case("plan, total, on a grid", "plan", square(None), (25, 14_400)),
    Case("plan, average", "plan", random({"type": "average"}), (25, 20_000)),
    Case("plan, 20 steps", "plan", random(HORIZON), (25, 10_000)),
    Case("frontier", "frontier", random(), (25, 1_000)),
    Case("plan, deterministic", "plan", random(), (25, 400), 0, {"deterministic": True}),
    Case("evaluate on a model", "evaluate", random(), (25, 40_000)),
    Case("evaluate on a log", "evaluate", random(), (25, 2_000), 800),
    Case("dpdl", "dpdl", random(), (25, 2_000), 800),
    Case("dpdl, sample engine", "dpdl", random(), (25, 400), 800, {"gradient": "sample"}),
    Case("adaptive-dpdl", "adaptive-dpdl", random({"type": "total"}), (25, 2_000), 800),
    Case(
        "adaptive-dpdl, finite_sample", "adaptive-dpdl", random(), (25, 400), 4000, {"basis": "finite_sample"}
    ),
    Case("frontier on a log", "frontier", random(), (25, 400), 800),
    Case("policy-tree, 5 mixed features", "policy-tree", Clinic(), (1_000, 50_000)),
    Case("policy-tree, 30 features", "policy-tree", Battery(), (100, 2_000)),
    Case("policy-tree, importance", "policy-tree", Clinic(), (1_000, 20_000), 0, {"basis": "importance"}),
    Case("frontier with features", "frontier", Clinic(), (1_000, 20_000)),
    Case("uopt-rpgpd", "uopt-rpgpd", random(HORIZON), (25, 400)),
    Case(
        "opt-primal-dual, 10⁴ episodes",
        "opt-primal-dual",
        random(HORIZON),
        (25, 400),
        0,
        {"episodes": 10_000},
    ),
)


@dataclass(frozen=True)
class Request:
    algorithm: str
    options: dict[str, Any]
    spec: Path
    transitions: Path | None
    data: Path | None
    evaluate: Path | None
    features: tuple[str, ...] | None = None

    @property
    def output(self) -> Path:
        return self.spec.with_name("out.csv")


def write_files(case: Case, states: int, seed: int, folder: Path) -> Request:
    def save(name: str, table: Any) -> Path:
        pyarrow.csv.write_csv(pa.table(table.columns()), folder / name)
        return folder / name

    if isinstance(world := case.problem, Simulator):
        (folder / "spec.json").write_text(json.dumps(world.spec()))
        pyarrow.csv.write_csv(pa.table(world.log(states, np.random.default_rng(seed))), folder / "log.csv")
        return Request(
            case.algorithm, case.options, folder / "spec.json", None, folder / "log.csv", None, world.features
        )
    problem = world(states, seed)
    (folder / "spec.json").write_text(problem.spec.model_dump_json())
    space, rows = problem.space(), case.rows_per_state * states
    log = cmdpkit.sample_log(problem, rows=rows, seed=seed) if rows else None
    uniform = cmdpkit.Policy.from_pairs(space, space.uniform_policy())
    return Request(
        algorithm=case.algorithm,
        options=case.options,
        spec=folder / "spec.json",
        transitions=None if rows else save("model.csv", problem.transitions),
        data=save("log.csv", log) if rows else None,
        evaluate=save("policy.csv", uniform) if case.algorithm == "evaluate" else None,
    )


def in_library(request: Request) -> None:
    solution = cmdpkit.solve(
        cmdpkit.read_problem(request.spec, request.transitions),
        request.data and cmdpkit.read_log(request.data, features=request.features),
        algorithm=request.algorithm,
        policy=request.evaluate,
        options=request.options,
    )
    write_policy(solution.policy, request.output)


def in_warm_library(small: Request, request: Request, repeats: int) -> float:
    in_library(small)
    return timed(partial(in_library, request), repeats)[0]


def on_command_line(request: Request) -> None:
    command = [*CMDPKIT, "solve", request.spec, "--algorithm", request.algorithm, "--policy", request.output]
    command += [
        f"--{name}={path}" for name in ("transitions", "data", "evaluate") if (path := getattr(request, name))
    ]
    command += [f"--option={name}={json.dumps(value)}" for name, value in request.options.items()]
    command += [f"--features={','.join(request.features)}"] if request.features else []
    subprocess.run(command, check=True, capture_output=True)


def over_http(client: cmdpkit.Client, request: Request) -> None:
    job = client.submit(
        request.algorithm,
        client.upload_problem(request.spec, request.transitions).id,
        request.data and client.upload_dataset(request.data, features=request.features).id,
        policy_id=request.evaluate and client.upload_policy(request.evaluate).id,
        options=request.options,
    )
    client.wait(job.id)
    client.download(job.id, "policy", request.output)


def measure(client: cmdpkit.Client, case: Case, seed: int) -> Iterator[dict[str, object]]:
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        requests = [
            write_files(case, states, seed, Path(folder))
            for states, folder in zip(case.states, (small, large), strict=True)
        ]
        for request, states, repeats in zip(
            requests, case.states, (1 if requests[0].features else 3, 1), strict=True
        ):
            library, megabytes = in_fresh_process(in_warm_library, requests[0], request, repeats)
            yield {
                "Job": case.name,
                "States": "" if request.features else states,
                "Log rows": request.data.read_bytes().count(b"\n") - 1 if request.data else "",
                "Library, s": library,
                "Command line, s": timed(partial(on_command_line, request), repeats)[0],
                "HTTP, s": timed(partial(over_http, client, request), repeats)[0],
                "Library's peak, MB": round(megabytes),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, help="By default a new one, so that nothing is tuned to the inputs."
    )
    parser.add_argument("--only", default="", help="Run the jobs whose names hold this text.")
    arguments = parser.parse_args()
    seed = int(np.random.default_rng().integers(10**6)) if arguments.seed is None else arguments.seed
    with started("embedded", warm_up=True) as service, cmdpkit.Client(service.url, service.key) as client:
        rows = (row for case in CASES if arguments.only in case.name for row in measure(client, case, seed))
        print_table(f"From files to a saved policy (seed {seed})", rows)
    show_help = partial(subprocess.run, [*CMDPKIT, "--help"], check=True, capture_output=True)
    print_table("Start-up", [{"Command": "cmdpkit --help", "Time, s": timed(show_help, 5)[0]}])


if __name__ == "__main__":
    main()
