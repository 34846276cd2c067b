"""Reading a large log, beside pandas with a group-by or a sort. Usage: python -m benchmarks.tables [ROWS]"""

import gzip
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from benchmarks.measure import in_fresh_process, print_table, timed

EPISODE_LENGTH = 20
FORMS = ("CSV", "CSV, text labels, shuffled", "CSV, decimal commas", "gzipped CSV", "Parquet")
FEATURES = [f"x{number}" for number in range(30)]
FEATURE_FORMS = (
    "CSV, 30 features",
    "CSV, 30 features with next_ columns",
    "CSV, 30 features with gaps and text, shuffled",
    "Parquet, 30 features with next_ columns",
)


def feature_log(rows: int, form: str) -> pa.Table:
    """Numbers with every digit of a float. With gaps a tenth are missing, and every fifth is text."""
    rng, table = np.random.default_rng(0), random_log(rows).drop_columns(["state", "next_state"])
    for number, name in enumerate(FEATURES):
        values = rng.normal(size=rows + 1)
        column = pa.array(values, mask=rng.random(rows + 1) < 0.1 if "gaps" in form else None)
        if "text" in form and number % 5 == 0:
            column = pa.array(["low", "middle", "high"]).take(np.digitize(values, [-1, 1]))
        table = table.append_column(name, column[:-1])
        if "next_" in form:
            table = table.append_column(f"next_{name}", column[1:])
    return table.take(rng.permutation(rows)) if "shuffled" in form else table


def random_log(rows: int) -> pa.Table:
    """700 states, 25 actions, a reward with every digit of a float, and a cost."""
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(rows), EPISODE_LENGTH)
    states = rng.integers(700, size=rows + 1)
    return pa.table(
        {
            "episode": episode,
            "step": step,
            "state": states[:-1],
            "action": rng.integers(25, size=rows),
            "next_state": states[1:],
            "reward": rng.random(rows),
            "cost": rng.integers(5, size=rows),
            "terminated": (step == EPISODE_LENGTH - 1).astype(np.int8),
        }
    )


def write_log(path: Path, rows: int, form: str) -> None:
    table = feature_log(rows, form) if "features" in form else random_log(rows)
    if "Parquet" in form:
        parquet.write_table(table, path)
        return
    changed = {}
    if "text labels" in form:
        table = table.take(np.random.default_rng(1).permutation(rows))
        for name in ("episode", "state", "action", "next_state"):
            changed[name] = pc.binary_join_element_wise("id", table[name].cast(pa.string()), "_")
    if "commas" in form:
        changed["reward"] = pc.replace_substring(table["reward"].cast(pa.string()), ".", ",")
    table = pa.table({name: changed.get(name, table[name]) for name in table.column_names})
    options = csv.WriteOptions(delimiter=";" if "commas" in form else ",", quoting_style="none")
    with gzip.open(path, "wb", compresslevel=1) if "gzip" in form else path.open("wb") as file:
        csv.write_csv(table, file, options)


def with_pandas(path: Path, form: str) -> float:
    import pandas as pd

    def count() -> None:
        options = {"sep": ";", "decimal": ","} if "commas" in form else {}
        if "Parquet" in form:
            frame = pd.read_parquet(path)
        else:
            frame = pd.read_csv(path, compression="gzip" if "gzip" in form else None, **options)
        if "features" in form:
            frame.sort_values(["episode", "step"])
        else:
            frame.groupby(["state", "action", "next_state"]).size()

    return timed(count)[0]


def with_cmdpkit(path: Path, rows: int, form: str) -> tuple[float, float]:
    """Seconds to read, and the longest that another thread had to wait meanwhile."""
    from cmdpkit.tables.logs.reading import read_log

    finished, ticks = threading.Event(), []

    def tick() -> None:
        while not finished.wait(0.005):
            ticks.append(time.perf_counter())

    threading.Thread(target=tick).start()
    try:
        seconds, log = timed(lambda: read_log(path, features=FEATURES if "features" in form else None))
    finally:
        finished.set()
    assert len(log) == rows
    return seconds, float(np.diff(ticks).max(initial=0))


def measure(rows: int, forms: tuple[str, ...] = FORMS) -> Iterator[dict[str, object]]:
    for form in forms:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "log"
            in_fresh_process(write_log, path, rows, form)
            baseline, baseline_memory = in_fresh_process(with_pandas, path, form)
            (seconds, stall), memory = in_fresh_process(with_cmdpkit, path, rows, form)
            yield {
                "File": form,
                "Rows": rows,
                "MB": path.stat().st_size / 1e6,
                "cmdpkit (s)": seconds,
                "pandas (s)": baseline,
                "Time / pandas": seconds / baseline,
                "cmdpkit peak (MB)": memory,
                "pandas peak (MB)": baseline_memory,
                "Longest stall of another thread (ms)": 1000 * stall,
            }


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    print_table("Reading a log", (*measure(rows // 10, FORMS[:1]), *measure(rows)))
    print_table("Reading a log with features", measure(rows // 5, FEATURE_FORMS))


if __name__ == "__main__":
    main()
