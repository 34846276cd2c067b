"""Large inputs over HTTP: a log beside pandas, and each kind of input at one and ten times its usual size.

Usage: python -m benchmarks.service.api_uploads [ROWS]. Memory is the API process's, as Linux reports it.
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import in_fresh_process, print_table, timed
from benchmarks.service.services import HOSTS, started
from benchmarks.tables import with_pandas, write_log
from cmdpkit.tables.writing import csv_chunks
from tests.api.inputs import QUESTION, log_rows, to_csv, upload
from tests.harness.services import Embedded

Send = Callable[[Embedded], object]


def peak_mb(service: Embedded) -> float:
    status = Path(f"/proc/{service.api.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


def upload_file(service: Embedded, path: Path) -> int:
    with path.open("rb") as file:
        return service.http.post("/v1/datasets", files={"file": file}).raise_for_status().json()["rows"]


def large_log(rows: int) -> Iterator[dict[str, object]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log"
        in_fresh_process(write_log, path, rows, "CSV")
        for host in HOSTS:
            baseline = in_fresh_process(with_pandas, path, "CSV")[0]
            with started(host, workers=1) as service, ThreadPoolExecutor(1) as pool:
                uploading, waits = pool.submit(timed, partial(upload_file, service, path)), []
                while not uploading.done():
                    waits.append(timed(lambda: service.http.get("/v1/jobs").raise_for_status())[0])
                    time.sleep(0.05)
                seconds, stored = uploading.result()
                assert stored == rows
                yield {
                    "Host": host,
                    "MB": path.stat().st_size / 1e6,
                    "Upload (s)": seconds,
                    "pandas (s)": baseline,
                    "Time / pandas": seconds / baseline,
                    "Peak (MB)": peak_mb(service),
                    "Other requests, median (ms)": 1000 * float(np.median(waits)),
                    "Slowest (ms)": 1000 * max(waits),
                }


def submit_and_cancel(service: Embedded, **request: Any) -> None:
    service.http.post(f"/v1/jobs/{service.submit(**request)}/cancel").raise_for_status()


def log(rows: int) -> Send:
    header, _, body = to_csv(log_rows(0, 1000)).partition(b"\n")
    table = header + b"\n" + body * (rows // 1000)
    return lambda service: submit_and_cancel(
        service,
        algorithm="dpdl",
        problem_id=service.add_problem(QUESTION),
        dataset_id=upload(service, "datasets", table)["id"],
    )


def model(
    states: int = 1000, actions: int = 4, constraints: int = 1, steps: int = 0, inline: bool = False
) -> Send:
    rng = np.random.default_rng(0)
    step, state, action, _ = np.indices((steps or 1, states, actions, 2)).reshape(4, -1)
    arrays = {"state": state, "action": action, "next_state": rng.integers(states, size=len(state))}
    arrays |= {f"s{at}": rng.integers(10, size=len(state)) for at in range(constraints + 1)}
    arrays |= {"probability": np.full(len(state), 0.5)} | ({"step": step} if steps else {})
    columns = {name: values.tolist() for name, values in arrays.items()}
    spec = {
        "criterion": {"type": "finite_horizon", "horizon": steps} if steps else QUESTION["criterion"],
        "initial": {"0": 1},
        "maximize": "s0",
        "constraints": [{"signal": f"s{at + 1}", "at_most": 1e6} for at in range(constraints)],
    }
    if inline:
        spec["transitions"] = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    files = {"spec": json.dumps(spec)} | ({} if inline else {"transitions": "".join(csv_chunks(columns))})

    def send(service: Embedded) -> None:
        problem_id = service.http.post("/v1/problems", files=files).raise_for_status().json()["id"]
        submit_and_cancel(service, algorithm="plan", problem_id=problem_id)

    return send


USUAL: dict[str, tuple[int, Callable[[int], Send]]] = {
    "rows of a log": (500_000, log),
    "states": (20_000, lambda size: model(states=size)),
    "actions": (100, lambda size: model(actions=size)),
    "constraints": (100, lambda size: model(constraints=size)),
    "steps of a changing model": (100, lambda size: model(states=200, steps=size)),
    "states, as inline JSON": (5000, lambda size: model(states=size, inline=True)),
}


def scaling() -> Iterator[dict[str, object]]:
    for name, (size, build) in USUAL.items():
        with started("embedded", workers=1) as service:
            model(states=5)(service)
            idle, seconds, memory = peak_mb(service), [], []
            for send in (build(size), build(10 * size)):
                seconds.append(timed(partial(send, service))[0])
                memory.append(peak_mb(service) - idle)
        yield {
            "Input": f"{size:,} {name}",
            "Time (s)": seconds[0],
            "At 10 times": seconds[1],
            "Time ratio": seconds[1] / seconds[0],
            "Memory above idle (MB)": memory[0],
            "At 10 times (MB)": memory[1],
            "Memory ratio": memory[1] / memory[0],
        }


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    print_table(f"Uploading a CSV log of {rows:,} rows", large_log(rows))
    print_table("From upload to an accepted job, at ten times the usual size", scaling())


if __name__ == "__main__":
    main()
