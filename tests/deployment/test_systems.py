"""What a container or another operating system changes. The workflow runs this file on macOS and Windows."""

import os
import subprocess
import sys

import psutil
import pytest

from cmdpkit_app.settings import Settings
from tests.api.inputs import log_rows, problem, upload
from tests.harness.processes import wait_until
from tests.harness.services import CMDPKIT, Embedded, environment, run_smoke_test

# As on Windows, as far as Linux can pretend.
WITHOUT_UNIX = """
import multiprocessing, os, sys
multiprocessing.get_all_start_methods = lambda: ["spawn"]
sys.modules["multiprocessing.forkserver"] = None
del os.nice, os.fork
"""


def test_the_port_that_kubernetes_sets_for_a_service_of_this_name_is_ignored(tmp_path, monkeypatch):
    link = "tcp://127.0.0.1:80"
    subprocess.run([*CMDPKIT, "migrate"], env=environment(data_dir=tmp_path, port=link), check=True)
    monkeypatch.setenv("CMDPKIT_PORT", link)
    assert (Settings().port, Settings(port=9).port) == (8000, 9)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no such affinity")
def test_the_number_of_workers_follows_the_cores_that_may_be_used():
    cores = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(cores)])
        assert Settings().workers == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize(("given", "prefix"), [("/", ""), ("tools/cmdpkit/", "/tools/cmdpkit")])
def test_a_prefix_may_be_typed_with_or_without_its_slashes(given, prefix):
    assert Settings(root_path=given).root_path == prefix


@pytest.mark.parametrize("given", ["https://tools.test/cmdpkit", "/a/../b", "/a b", '/"'])
def test_a_prefix_must_be_a_plain_path(given):
    with pytest.raises(ValueError, match="a path such as"):
        Settings(root_path=given)


def test_it_serves_runs_jobs_and_stops_them_with_no_fork(tmp_path):
    if sys.platform == "linux":
        (tmp_path / "sitecustomize.py").write_text(WITHOUT_UNIX)
    env = {"PYTHONPATH": str(tmp_path)}
    # With so little memory, the upload gets a process of its own.
    with Embedded(tmp_path, env=env, workers=1, api_memory_mb=1) as service:
        run_smoke_test(service.url, service.key)
        assert upload(service, "datasets", log_rows(0, 20_000))["rows"] == 20_000

        finite = service.add_problem(problem(criterion={"type": "finite_horizon", "horizon": 6}))
        endless = {"algorithm": "uopt-rpgpd", "problem_id": finite, "options": {"episodes": 10**8}}
        assert "time limit" in service.run(**endless, limits={"seconds": 0.2})["error"]
        job_id = service.submit(**endless)
        wait_until(lambda: service.job(job_id)["state"] == "running", "the job to start")
        assert service.http.post(f"/v1/jobs/{job_id}/cancel").json()["state"] == "cancelled"

        family = psutil.Process(service.api.process.pid).children(recursive=True)
        assert not any("forkserver" in " ".join(_words(each)) for each in family)
        assert '"level": "error"' not in service.api.output()


def _words(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
