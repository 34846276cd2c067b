"""A full disk is named, and has a way out. What is deleted leaves the files."""

import gzip
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import numpy as np
import psutil
import psycopg
import pytest
from filelock import FileLock
from sqlalchemy import event, func, select
from zstandard import decompress

from cmdpkit_app.api import service as service_module
from cmdpkit_app.settings import MB
from cmdpkit_app.store import erasing, inputs, resources
from cmdpkit_app.store.sql.schema import chunks, datasets
from tests.api import costly
from tests.api.inputs import add_learner, batch, get, post, problem, refusal, upload
from tests.harness.api_only import ApiOnly
from tests.harness.processes import wait_until
from tests.harness.services import Embedded, status_of
from tests.store.test_stored_databases import open_stored
from tests.tables.writers import workbook
from tests.worker.scripted import ENV, ScriptedJob


def noisy_log(rows):
    """It is stored in about 8 bytes a row, since its numbers do not compress."""
    numbers = np.random.default_rng(rows).random(rows).tolist()
    return ("state,action,next_state,pay\n" + "".join(f"a,b,a,{each}\n" for each in numbers)).encode()


def send(service, table):
    return service.http.post("/v1/datasets", files={"file": table})


def names_the_full_disk(service, reply, disk="database"):
    details = [refusal(reply, 507)["detail"], refusal(service.http.get("/readyz"), 503)["detail"]]
    return all(disk in detail and "is full" in detail for detail in details)


def stored_bytes(path):
    return b"".join(each.read_bytes() for each in (path, path.with_name(f"{path.name}-wal")) if each.exists())


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """As another program would, to the last byte."""
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


def test_a_database_at_its_greatest_size_says_so_and_a_deletion_makes_room(tmp_path):
    with ApiOnly(tmp_path) as api:
        event.listen(
            api.database.engine, "checkout", lambda raw, *_: raw.execute("PRAGMA max_page_count = 400")
        )
        table, file = noisy_log(120_000), api.database.file.path
        empty = len(stored_bytes(file))
        dataset = upload(api, "datasets", table)

        assert names_the_full_disk(api, send(api, table))
        assert len(stored_bytes(file)) > 800_000
        assert api.http.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
        assert len(stored_bytes(file)) <= empty
        assert "no worker" in api.http.get("/readyz").json()["detail"]
        assert send(api, table).status_code == 201


def test_postgresql_says_so_too(tmp_path, postgres):
    with ApiOnly(tmp_path, database_url=postgres.new_database()) as api:
        with psycopg.connect(api.database_url) as connection:
            connection.execute(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
                "CREATE TRIGGER refuse BEFORE INSERT ON chunks EXECUTE FUNCTION refuse()"
            )
        assert names_the_full_disk(api, send(api, noisy_log(10)))


def test_a_service_that_fills_its_own_disk_can_delete_the_oldest_thing_and_go_on(tmp_path):
    with small_disk(tmp_path / "disk", 20) as disk, Embedded(tmp_path, data_dir=disk, workers=1) as service:
        stored = [upload(service, "datasets", noisy_log(700_000))["id"]]
        table = noisy_log(130_000)
        while (reply := send(service, table)).is_success:
            stored.append(reply.json()["id"])
        assert names_the_full_disk(service, reply)

        before = len(stored_bytes(disk / "cmdpkit.sqlite"))
        assert service.http.delete(f"/v1/datasets/{stored[0]}").status_code == 204
        assert len(stored_bytes(disk / "cmdpkit.sqlite")) < before - 4 * MB
        assert status_of(f"{service.url}/readyz") == 200
        assert (
            service.run(algorithm="plan", problem_id=service.add_problem(problem()))["state"] == "succeeded"
        )


def test_a_job_that_ends_on_a_full_disk_keeps_its_result_until_there_is_room(tmp_path):
    with (
        small_disk(tmp_path / "disk", 16) as disk,
        Embedded(tmp_path, env=ENV, data_dir=disk, workers=1) as service,
    ):
        job = ScriptedJob(service, "wait")
        job.process()
        # With its reserve gone too, it has no room for even a small write.
        with FileLock(disk / "cmdpkit.sqlite-writer"):
            (disk / "cmdpkit.sqlite-reserve").unlink()
            fill(disk)
        (job.folder / "finish").touch()
        wait_until(lambda: service.api.output().count("is full") > 3, "the worker to meet the full disk")
        assert job.read()["state"] == "running"
        (disk / "filler").unlink()
        assert (job.wait()["state"], len(job.starts())) == ("succeeded", 1)


def test_on_a_disk_with_no_byte_free_it_restarts_signs_in_cancels_and_deletes_every_kind(tmp_path):
    with small_disk(tmp_path / "disk", 40) as disk, Embedded(tmp_path, data_dir=disk, workers=1) as service:
        service.settings["database_url"] = f"sqlite:///{disk / 'cmdpkit.sqlite'}"
        learner_id = add_learner(service)["learner_id"]
        with closing(sqlite3.connect(disk / "cmdpkit.sqlite")) as connection, connection:
            rows = [(learner_id, f"b{at}", secrets.token_hex(150)) for at in range(20_000)]
            connection.executemany("INSERT INTO batches VALUES (?, ?, ?, 1, NULL, NULL)", rows)
        finite = service.add_problem(problem(criterion={"type": "finite_horizon", "horizon": 6}))
        paths = [
            f"learners/{learner_id}",
            f"jobs/{costly.job_with(service, costly.large_policy(600_000, 0))}",
            f"datasets/{upload(service, 'datasets', noisy_log(200_000))['id']}",
            f"jobs/{service.submit(algorithm='uopt-rpgpd', problem_id=finite, options={'episodes': 10**8})}",
            f"problems/{finite}",
        ]
        service.api.kill()
        fill(disk)
        service.api.restart()

        assert names_the_full_disk(service, send(service, noisy_log(10_000)))
        assert service.http.post("/v1/session").status_code == 204
        assert post(service, f"{paths[3]}/cancel")["state"] == "cancelled"
        for path in paths:
            fill(disk)
            assert service.http.delete(f"/v1/{path}").status_code == 204, path
        assert len(stored_bytes(disk / "cmdpkit.sqlite")) < MB / 2

        (disk / "filler").unlink()
        service.wait_until_ready()
        assert (
            service.run(algorithm="plan", problem_id=service.add_problem(problem()))["state"] == "succeeded"
        )


def test_a_temporary_folder_with_no_room_is_named_at_each_stage_of_an_upload(tmp_path, scratch):
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("this system cannot limit another process's files")
    with Embedded(tmp_path, env={"TMPDIR": str(scratch)}, workers=1) as service:
        psutil.Process(service.api.process.pid).rlimit(psutil.RLIMIT_FSIZE, (MB // 2, psutil.RLIM_INFINITY))
        rows = b"state,action,next_state,pay\n" + b"a,b,a,1\n" * 100_000
        for reply in (
            send(service, rows * 3),
            send(service, rows),
            send(service, gzip.compress(rows)),
            send(service, workbook(log=[["state", "action"], *[["a" * 999, "b"]] * 700])),
            service.http.post("/v1/problems", files={"spec": b"{}", "transitions": rows * 3}),
            service.http.post("/v1/jobs", content=b" " * MB, headers=costly.JSON),
        ):
            assert "temporary folder is full" in refusal(reply, 507)["detail"]
        assert list(scratch.glob("cmdpkit-*")) == []


def test_readiness_names_a_full_temporary_folder(tmp_path, scratch):
    with small_disk(scratch / "disk", 4) as disk, Embedded(tmp_path, env={"TMPDIR": str(disk)}) as service:
        fill(disk)
        assert names_the_full_disk(service, send(service, noisy_log(10)), "temporary folder")
        (disk / "filler").unlink()
        assert status_of(f"{service.url}/readyz") == 200
        assert send(service, noisy_log(10)).status_code == 201


def test_no_trace_of_a_deleted_thing_stays_in_the_files(tmp_path):
    rng, kept = np.random.default_rng(0), {}
    with ApiOnly(tmp_path) as api:
        for turn in range(90):
            label = f"patient{rng.bytes(8).hex()}"
            rows = "".join(
                f"{label},a,{label},{each}\n" for each in rng.random(int(10 ** rng.uniform(0, 3.7)))
            )
            dataset_id = upload(api, "datasets", f"state,action,next_state,pay\n{rows}".encode())["id"]
            with api.database.read() as connection:
                stored = connection.scalars(select(chunks.c.data).filter_by(owner_id=dataset_id)).all()
            numbers = next(
                each
                for each in stored
                if np.float64(rows.split()[0].split(",")[3]).tobytes() in decompress(each)
            )
            # Of the compressed numbers, the part that lies in the table's own page, and the very end.
            kept[dataset_id] = [label.encode(), numbers[-12:], numbers[:200]]
            if turn % 3 == 2:
                for dataset_id in rng.choice(list(kept), 2, replace=False):
                    assert kept[dataset_id][0] in stored_bytes(api.database.file.path)
                    api.http.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
                    content = stored_bytes(api.database.file.path)
                    assert [trace for trace in kept.pop(dataset_id) if trace in content] == []


def test_erasing_that_was_cut_short_or_held_up_by_a_reader_is_finished_later(tmp_path, monkeypatch):
    table = noisy_log(100_000)
    with ApiOnly(tmp_path) as api:
        first, second = (upload(api, "datasets", table)["id"] for _ in range(2))
        with api.database.write() as connection:
            resources.remove(connection, datasets, first)
    monkeypatch.setattr(service_module, "ERASING_PAUSE", 0.1)
    with ApiOnly(tmp_path) as api:
        file = api.database.file.path
        wait_until(lambda: len(stored_bytes(file)) < 1.2 * MB, "the leftovers to go")
        with closing(sqlite3.connect(file, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM chunks").fetchall()
            assert api.http.delete(f"/v1/datasets/{second}").status_code == 204
            assert file.stat().st_size > 0.7 * MB
        wait_until(lambda: file.stat().st_size < 0.3 * MB, "the file to shrink")


def test_a_scrap_in_the_unused_part_of_a_page_goes_soon_after_a_deletion(tmp_path, monkeypatch):
    monkeypatch.setattr(service_module, "ERASING_PAUSE", 0.1)
    with ApiOnly(tmp_path) as api:
        first, _ = (upload(api, "datasets", noisy_log(10))["id"] for _ in range(2))
        with api.database.write() as connection:
            connection.exec_driver_sql("PRAGMA secure_delete = OFF")
            connection.exec_driver_sql("INSERT INTO lineage VALUES ('a', 'b', 'a scrap')")
            connection.exec_driver_sql("DELETE FROM lineage")
            connection.exec_driver_sql("PRAGMA secure_delete = FAST")
        api.http.delete(f"/v1/datasets/{first}").raise_for_status()
        wait_until(lambda: b"a scrap" not in stored_bytes(api.database.file.path), "the scrap to go", 30)


def test_a_deleted_learner_leaves_no_chunk(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(erasing, "ROWS_IN_A_STEP", 2)
    with ApiOnly(tmp_path, database_url=database_url) as api:
        path = f"learners/{add_learner(api)['learner_id']}"
        for name in "abcd":
            post(api, f"{path}/episodes", batch(name))
        problem_id = get(api, path)["problem_id"]
        assert api.http.delete(f"/v1/{path}").status_code == 204
        assert inputs.get_spec(api.database, problem_id)["name"] == "road"
        with api.database.read() as connection:
            assert connection.scalar(select(func.count()).where(chunks.c.owner_id != problem_id)) == 0


def test_the_first_releases_file_learns_to_shrink(tmp_path):
    api, said = open_stored("0002", tmp_path)
    file, trace = tmp_path / "stored.sqlite", os.urandom(16)
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("INSERT INTO chunks VALUES ('gone', 0, ?)", [trace * 200_000])
        connection.execute("DELETE FROM chunks WHERE owner_id = 'gone'")
    assert trace in stored_bytes(file)
    with api:
        assert trace not in stored_bytes(file)
        dataset = upload(api, "datasets", noisy_log(200_000))
        api.http.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
        assert len(stored_bytes(file)) < MB / 2
        assert get(api, "datasets")["items"][0]["id"] == said["ids"]["dataset"]


def test_the_first_releases_file_has_a_way_out_of_a_disk_that_is_nearly_full(tmp_path):
    with small_disk(tmp_path / "disk", 16) as disk:
        api, said = open_stored("0002", disk)
        with closing(sqlite3.connect(disk / "stored.sqlite")) as connection, connection:
            rows = [(said["ids"]["dataset"], 100 + at, os.urandom(4 * MB)) for at in range(3)]
            connection.executemany("INSERT INTO chunks VALUES (?, ?, ?)", rows)
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - MB))
        with api:
            assert names_the_full_disk(api, send(api, noisy_log(10)))
            assert api.http.delete(f"/v1/datasets/{said['ids']['dataset']}").status_code == 204
            assert len(stored_bytes(disk / "stored.sqlite")) < MB / 2
            assert send(api, noisy_log(10)).status_code == 201
