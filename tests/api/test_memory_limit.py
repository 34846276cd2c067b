"""Who runs when, and where, under the limit on memory."""

import asyncio
import gzip
import os
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cmdpkit.errors import InputError, LimitError
from cmdpkit_app.api.work.memory_limit import MemoryLimit
from cmdpkit_app.memory import require_memory
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store.sql.database import Database
from tests.api.inputs import log_rows, to_csv, upload
from tests.harness.processes import PATIENCE
from tests.harness.services import Embedded


@pytest.fixture
def limit(tmp_path):
    return MemoryLimit(Settings(data_dir=tmp_path, api_memory_mb=100, job_memory_mb=300), database=None)


def test_work_that_learns_its_size_by_steps_never_passes_the_limit_and_finishes_once(limit):
    held, totals, finished = {}, [], []

    def work(name, steps, database):
        try:
            for size in steps:
                require_memory(size * MB)
                held[name] = held.get(name, 0) + size
                totals.append(sum(held.copy().values()))
                time.sleep(0.002)
            finished.append(name)
        finally:
            held.pop(name, None)

    async def all_at_once():
        sizes = np.random.default_rng(0).integers(5, 33, (40, 3)).tolist()
        await asyncio.gather(*(limit.run(partial(work, *each)) for each in enumerate(sizes)))

    asyncio.run(all_at_once())
    assert sorted(finished) == list(range(40))
    assert 50 < max(totals) <= 100


def test_light_work_passes_a_queue_that_heavy_work_leaves_in_order(limit):
    started, may_end = [], threading.Event()

    def work(name, size, database):
        require_memory(size * MB)
        started.append(name)
        assert name != "first" or may_end.wait(PATIENCE)

    async def one_after_another():
        tasks = []
        for name, size in (("first", 60), ("large", 90), ("would fit", 20), ("light", 1)):
            tasks.append(asyncio.create_task(limit.run(partial(work, name, size))))
            await asyncio.sleep(0.2)
        await tasks[-1]
        may_end.set()
        await asyncio.gather(*tasks)

    asyncio.run(one_after_another())
    assert started == ["first", "light", "large", "would fit"]


def test_work_that_has_written_is_never_started_again(tmp_path):
    settings, starts = Settings(data_dir=tmp_path), []

    def work(database):
        starts.append(True)
        with database.write():
            pass
        require_memory(10_000 * MB)

    asyncio.run(MemoryLimit(settings, Database(settings)).run(work))
    assert starts == [True]


def test_oversized_work_that_fails_in_any_way_leaves_nothing_and_harms_no_other(
    limit, tmp_path, scratch, monkeypatch
):
    def oversized(code):
        return _Oversized(
            f"import os, tempfile, time; from cmdpkit.errors import *; tempfile.mkstemp(); {code}"
        )

    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    async def in_turn():
        with pytest.raises(LimitError, match="300 MB"):
            await limit.run(oversized("held = b'x' * 400 * 2**20; time.sleep(100)"))
        with pytest.raises(LimitError, match="status 7"):
            await limit.run(oversized("os._exit(7)"))
        with pytest.raises(InputError, match="wrong") as refusal:
            await limit.run(oversized("raise InputError('wrong', field='f', row=3)"))
        assert (refusal.value.field, refusal.value.row) == ("f", 3)
        await limit.run(oversized(f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))"))
        await limit.close()

    asyncio.run(in_turn())
    assert int(Path(tmp_path / "pid").read_text()) != os.getpid()
    assert [each for each in scratch.iterdir() if not each.name.startswith("pymp-")] == []


class _Oversized:
    """Here it asks for too much. In another process it arrives as a function that runs the code."""

    def __init__(self, code):
        self.code = code

    def __call__(self, database):
        require_memory(101 * MB)

    def __reduce__(self):
        return eval, (f"lambda database: exec({self.code!r}, {{}})",)


def test_an_upload_gives_the_same_wherever_it_is_read(service, tmp_path):
    table = gzip.compress(to_csv(log_rows(0, 20_000)))
    with Embedded(tmp_path, workers=1, api_memory_mb=1) as small:
        here, apart = (upload(each, "datasets", table) for each in (service, small))
        refusals = [each.http.post("/v1/datasets", files={"file": table[:-99]}) for each in (service, small)]
    assert here["rows"] == 20_000
    assert apart == here | {"id": apart["id"], "created_at": apart["created_at"]}
    assert refusals[0].status_code == 422
    assert refusals[0].json() == refusals[1].json()
