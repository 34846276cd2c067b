"""Timing, peak memory and tables, shared by every benchmark."""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

Clock = Callable[[], float]


def add_clock_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="time by the CPU, for a machine that is busy with other work",
    )


def timed(work: Callable[[], Any], repeats: int = 1, clock: Clock = time.perf_counter) -> tuple[float, Any]:
    """The median time in seconds, and the last value returned."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        value = work()
        seconds.append(clock() - start)
    return statistics.median(seconds), value


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The value of a module-level function, and the peak memory in MB of the process that ran it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak_memory, work, *arguments).result()


def _with_peak_memory(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return work(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def print_table(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print(f"\n### {title}\n", flush=True)
    for index, row in enumerate(rows):
        if index == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(_cell, row.values()))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
