"""Warm-up: run everything once on a tiny input, so that no job waits for Numba.

The rehearsals come from the table of algorithms and their options, so a new algorithm needs no edit here. A
module with a kernel that only large inputs reach defines `warm_up()`, which is found by its name.
"""

import fcntl
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

import cmdpkit
from cmdpkit.algorithms import ALGORITHMS, load_algorithm, prepare
from cmdpkit.common.record import Record
from cmdpkit.data.problem import Problem
from cmdpkit.data.transitions import Log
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


def compile_kernels() -> None:
    """Fill Numba's cache on disk, at a priority below that of jobs."""
    os.nice(BACKGROUND_NICENESS)
    with compilers_turn():
        while rehearse_next():
            pass


@contextmanager
def compilers_turn() -> Iterator[None]:
    """Of the workers that share an installation, one compiles while the rest wait and then read its cache."""
    # A folder can be locked even by a user who may not write to it.
    folder = os.open(Path(cmdpkit.__file__).parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def rehearse_next() -> bool:
    """False when this process has none left."""
    rehearsal = next(_remaining(), None)
    if rehearsal is None:
        return False
    try:
        rehearsal()
    except Exception:
        logger.exception("a rehearsal failed, so the first such job may be slow")
    return True


@cache
def _remaining() -> Iterator[Callable[[], object]]:
    return rehearsals()


def rehearsals() -> Iterator[Callable[[], object]]:
    for name in ALGORITHMS:
        algorithm = load_algorithm(name)
        brief = {option: value for option, value in BRIEF.items() if option in algorithm.options.model_fields}
        with_log = {"model": [False], "log": [True], "policy": [False, True]}[algorithm.needs]
        for criterion, choice, uses_log in product(algorithm.criteria, _choices(algorithm.options), with_log):
            yield partial(_rehearse, name, criterion, brief | choice, uses_log, algorithm.needs == "policy")
    for module in solver_modules():
        if own := getattr(import_module(module), "warm_up", None):
            yield own


def _choices(options: type[Record]) -> Iterator[dict[str, Any]]:
    """The defaults, and then each other value of each option that picks one of a few."""
    yield {}
    for name, field in options.model_fields.items():
        yield from ({name: value} for value in _values(field.annotation) if value != field.default)


def _values(annotation: Any) -> tuple[Any, ...]:
    if annotation is bool:
        return (False, True)
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return tuple(value for member in get_args(annotation) for value in _values(member))
    return ()


def _rehearse(name: str, criterion: str, options: dict[str, Any], uses_log: bool, uses_policy: bool) -> None:
    problem, log, policy = _inputs(criterion)
    try:
        task = prepare(
            name,
            problem,
            log=log if uses_log else None,
            policy=policy if uses_policy else None,
            options=options,
        )
    except InputError as error:
        logger.debug("no job can ask for this rehearsal: %s", error)
    else:
        pack_output(task.run())


@cache
def _inputs(criterion: str) -> tuple[Problem, Log, Policy]:
    problem = random_cmdp(4, 2, successors=3, criterion={"type": criterion, **CRITERIA[criterion]})
    space = problem.space()
    uniform = 1 / np.bincount(space.pair_state)[space.pair_state]
    return problem, sample_log(problem, episodes=200, max_steps=10), Policy.from_pairs(space, uniform)
