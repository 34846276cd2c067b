"""An algorithm that misbehaves on request, and otherwise runs until a test lets it finish."""

import ctypes
import os
import signal
import time
from pathlib import Path

import numpy as np

from cmdpkit.algorithms import load_algorithm
from cmdpkit.common.record import Record
from cmdpkit.tasks.interface import Algorithm, Answer, ignore_progress

POINTS = 10


class Options(Record):
    act: str
    folder: str


def solve(instance, options, rng, progress):
    folder = Path(options.folder)
    with (folder / "pids").open("a") as pids:
        print(os.getpid(), file=pids)
    for iteration in range(POINTS // 2):
        progress(0.5, {"iteration": iteration})
    held = []
    while not (folder / "finish").exists():
        match options.act:
            case "wait":
                time.sleep(0.02)
            case "spin":
                sum(range(100_000))
            case "block":
                # PyDLL keeps the interpreter's lock, so nothing else in this process runs.
                ctypes.PyDLL(None).sleep(600)
            case "hog":
                held = held or [np.ones(50_000_000)]
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raise":
                raise ZeroDivisionError("on purpose")
    for iteration in range(POINTS // 2, POINTS):
        progress(0.9, {"iteration": iteration})
    plan = load_algorithm("plan")
    answer = plan.solve(instance, plan.options(), rng, ignore_progress)
    return Answer(answer.result, answer.policy, options)


ALGORITHM = Algorithm(options=Options, solve=solve, needs="model")
