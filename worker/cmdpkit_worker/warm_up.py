"""Warm-up: run everything once on a tiny input, so that no job waits for Numba.

The runs come from the table of algorithms and their options, so a new algorithm needs no edit here. A
module with a kernel that only large inputs reach defines `warm_up()`, which is found by its name.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

import numpy as np
import psutil
from filelock import FileLock

import cmdpkit
from cmdpkit.algorithms import ALGORITHMS, load_algorithm, prepare
from cmdpkit.common.record import Record
from cmdpkit.data.problem import Problem
from cmdpkit.errors import InputError
from cmdpkit.examples.random_cmdp import random_cmdp
from cmdpkit.markov.sampling import sample_log
from cmdpkit.policies.table import Policy
from cmdpkit_app.store.outputs import pack_output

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


def solver_modules() -> list[str]:
    """The algorithms' modules, and all of the packages that they use, parts of which load only on use."""
    packages = {module.rpartition(".")[0] for module in ALGORITHMS.values()} - {"", "cmdpkit"}
    packages |= {"cmdpkit.markov", "cmdpkit.certificates"}
    walks = (walk_packages(import_module(package).__path__, f"{package}.") for package in packages)
    return sorted({*ALGORITHMS.values(), *(module.name for walk in walks for module in walk)})


def compile_kernels() -> None:
    """Fill Numba's cache on disk, at a priority below that of jobs."""
    this = psutil.Process()
    if sys.platform == "win32":
        this.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        this.nice(this.nice() + BACKGROUND_NICENESS)
    with compilation_lock():
        while run_next():
            pass


def compilation_lock() -> AbstractContextManager[object]:
    """Of the workers that share a cache, one compiles while the rest wait and then read it."""
    beside_source = Path(cmdpkit.__file__).with_name("__pycache__")
    # In the order in which Numba tries them.
    for folder in (os.environ.get("NUMBA_CACHE_DIR"), beside_source, os.environ.get("XDG_CACHE_HOME")):
        if folder:
            with suppress(OSError):
                return FileLock(Path(folder, "cmdpkit-warm-up.lock")).acquire()
    return nullcontext()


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
        pack_output(task, task.run())


@cache
def _inputs(criterion: str) -> tuple[Problem, dict[str, Any]]:
    problem = random_cmdp(4, 2, successors=3, criterion={"type": criterion, **CRITERIA[criterion]})
    space = problem.space()
    uniform = 1 / np.bincount(space.pair_state)[space.pair_state]
    log = sample_log(problem, episodes=200, max_steps=10)
    return problem, {"log": log, "policy": Policy.from_pairs(space, uniform)}
