"""Warm-up leaves no kernel for a user's job to compile."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cmdpkit_worker.warm_up import compilation_lock
from tests.harness.processes import wait_until
from tests.harness.services import Embedded, status_of
from tests.worker.scripted import plan_succeeds

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def kernels():
    """From a new process, since other tests compile kernels too."""
    survey = Path(__file__).with_name("kernel_survey.py")
    return json.loads(subprocess.check_output([sys.executable, survey]))


def test_the_warm_up_reaches_every_kernel(kernels):
    """One that is called by another is compiled into it."""
    inner = {name for kernel in kernels.values() for name in kernel["calls"]}
    assert kernels
    assert [name for name, kernel in kernels.items() if name not in inner and not kernel["versions"]] == []


def test_no_kernel_calls_one_in_another_file(kernels):
    """Numba's cache would not see a change to it, and would go on running the old code after an upgrade."""
    calls = [(name, callee) for name, kernel in kernels.items() for callee in kernel["calls"]]
    assert [pair for pair in calls if len({name.split(":")[0] for name in pair}) > 1] == []


def test_jobs_run_while_another_worker_compiles_and_readiness_waits_for_it(tmp_path):
    with Embedded(tmp_path, workers=1) as service:
        service.settings["warm_up"] = True
        service.api.popen_options["env"] = service.env
        with compilation_lock():
            service.api.restart()
            assert plan_succeeds(service)
            assert status_of(f"{service.url}/readyz") == 503
        wait_until(lambda: status_of(f"{service.url}/readyz") == 200, "the warm-up", timeout=800)
        assert '"level": "error"' not in service.api.output()


def test_a_user_with_no_home_who_cannot_write_beside_the_source_still_has_a_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    # Numba's last resort is the only one that is left to such a user.
    env = {"HOME": os.devnull, "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    with Embedded(tmp_path, env=env, workers=1) as service:
        assert service.http.get("/openapi.json").is_success
        assert plan_succeeds(service)
        assert any((service.data_dir / "cache" / "numba").iterdir())
