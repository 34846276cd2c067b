"""Warm-up: run everything once on a tiny input, so that no job waits for Numba.

The runs come from the table of algorithms and their options, so a new algorithm needs no edit here. A
module with a kernel that only large inputs reach defines `warm_up()`, which is found by its name.
"""

import fcntl
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import cmdpkit
from cmdpkit.algorithms import ALGORITHMS, load_algorithm, prepare
from cmdpkit.common.record import Record
from cmdpkit.data.problem import Problem
from cmdpkit.errors import InputError
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from cmdpkit.policies.table import Policy
from cmdpkit_app.store.outputs import pack_output
from cmdpkit_worker.process import solver_modules

logger = logging.getLogger(__name__)

CRITERIA: dict[str, dict[str, Any]] = {
    "discounted": {"gamma": 0.5},
    "finite_horizon": {"horizon": 3},
    "total": {},
    "average": {},
}
# The options that set the length of a run.
BRIEF = {"iterations": 20, "episodes": 20}
BACKGROUND_NICENESS = 5
_INPUTS_BY_NEED: dict[str, list[list[str]]] = {
    "model": [[]],
    "log": [["log"]],
    "policy": [["policy"], ["policy", "log"]],
}


def compile_kernels() -> None:
    """Fill Numba's cache on disk, at a priority below that of jobs."""
    os.nice(BACKGROUND_NICENESS)
    with compilation_lock():
        while run_next():
            pass


@contextmanager
def compilation_lock() -> Iterator[None]:
    """Of the workers that share an installation, one compiles while the rest wait and then read its cache."""
    # A folder can be locked even by a user who may not write to it.
    folder = os.open(Path(cmdpkit.__file__).parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def run_next() -> bool:
    """False when this process has none left."""
    if (run := next(warm_up_runs(), None)) is None:
        return False
    try:
        run()
    except Exception:
        logger.exception("a warm-up run failed, so the first such job may be slow")
    return True


@cache
def warm_up_runs() -> Iterator[Callable[[], object]]:
    """One iterator for the process, so that each run is made once."""
    for name in ALGORITHMS:
        algorithm = load_algorithm(name)
        brief = {option: value for option, value in BRIEF.items() if option in algorithm.options.model_fields}
        inputs = _INPUTS_BY_NEED[algorithm.needs]
        for criterion, choice, given in product(algorithm.criteria, _choices(algorithm.options), inputs):
            yield partial(_run_once, name, criterion, brief | choice, given)
    for module in solver_modules():
        if own := getattr(import_module(module), "warm_up", None):
            yield own


def _choices(options: type[Record]) -> Iterator[dict[str, Any]]:
    """The defaults, and then each other value of each option that picks one of a few."""
    yield {}
    for name, field in options.model_json_schema().get("properties", {}).items():
        for member in field.get("anyOf", [field]):
            listed = [member["const"]] if "const" in member else member.get("enum", [])
            values = (False, True) if member.get("type") == "boolean" else listed
            yield from ({name: value} for value in values if value != field.get("default"))


def _run_once(name: str, criterion: str, options: dict[str, Any], given: Sequence[str]) -> None:
    problem, inputs = _inputs(criterion)
    try:
        task = prepare(name, problem, options=options, **{each: inputs[each] for each in given})
    except InputError as error:
        logger.debug("no job can ask for this warm-up run: %s", error)
    else:
        pack_output(task.run())


@cache
def _inputs(criterion: str) -> tuple[Problem, dict[str, Any]]:
    problem = random_cmdp(4, 2, successors=3, criterion={"type": criterion, **CRITERIA[criterion]})
    space = problem.space()
    uniform = 1 / np.bincount(space.pair_state)[space.pair_state]
    log = sample_log(problem, episodes=200, max_steps=10)
    return problem, {"log": log, "policy": Policy.from_pairs(space, uniform)}
