"""The real service in each of its two forms, started by its own commands.

    with Embedded(folder) as service:
        job = service.run(algorithm="plan", problem_id=service.add_problem(spec))
        service.api.restart()

Keyword arguments become settings: `Embedded(folder, job_seconds=1)` sets CMDPKIT_JOB_SECONDS.
"""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack

import httpx

from tests.harness.files import ROOT
from tests.harness.processes import PATIENCE, Program, free_port, wait_until
from tests.harness.servers import Postgres, Redis, running

CMDPKIT = [sys.executable, "-m", "cmdpkit"]
FINAL_STATES = ("succeeded", "failed", "cancelled")


def environment(**settings):
    """This process's environment, with only these settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CMDPKIT_")}
    return inherited | {f"CMDPKIT_{name.upper()}": str(value) for name, value in settings.items()}


def status_of(url):
    """The status code of a GET, or None when nothing answers."""
    try:
        return httpx.get(url, timeout=10, verify=False, trust_env=False).status_code
    except httpx.TransportError:
        return None


def run_smoke_test(url, key, **env):
    """Without the installed packages, since it must need none."""
    command = [sys.executable, "-S", ROOT / "scripts/smoke_test.py", url, key]
    subprocess.run(command, env=os.environ | env, check=True)


class Api(Program):
    def __init__(self, command, log, url, **popen_options):
        super().__init__(command, log, **popen_options)
        self.url = url

    def is_up(self):
        return status_of(f"{self.url}/healthz") == 200


class Embedded:
    """`cmdpkit serve` on SQLite, with its own workers."""

    def __init__(self, folder, *, env=None, **settings):
        self.folder = folder
        self.extra_env = env or {}
        self.data_dir = folder / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = secrets.token_urlsafe(32)
        self.settings = {"api_key": self.key, "data_dir": self.data_dir, "workers": 2, "warm_up": False}
        self.settings |= settings
        self._cleanup = ExitStack()

    def __enter__(self):
        try:
            headers = {"Authorization": f"Bearer {self.key}"}
            client = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)
            self.http = self._cleanup.enter_context(client)
            self._start()
            self.wait_until_ready()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    @property
    def database_url(self):
        return self.settings.get("database_url", f"sqlite:///{self.data_dir / 'cmdpkit.sqlite'}")

    @property
    def env(self):
        return environment(**self.settings) | self.extra_env

    def _start(self):
        command = [*CMDPKIT, "serve", "--port", self.port]
        self.api = Api(command, self.folder / "api.log", self.url, env=self.env)
        self._launch(self.api).wait_until_up()

    def _launch(self, program):
        self._cleanup.callback(program.kill)
        program.start()
        return program

    def wait_until_ready(self):
        wait_until(lambda: status_of(f"{self.url}/readyz") == 200, f"readiness (logs in {self.folder})")

    def add_problem(self, spec):
        """The id of a problem with inline transitions, or none."""
        return self._created(self.http.post("/v1/problems", json=spec))["id"]

    def submit(self, **request):
        """The id of a new job."""
        return self._created(self.http.post("/v1/jobs", json=request))["id"]

    def job(self, job_id):
        return self.http.get(f"/v1/jobs/{job_id}").raise_for_status().json()

    def wait(self, job_id):
        """The job, once it has ended."""

        def ended():
            reply = self.http.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=10"})
            job = reply.raise_for_status().json()
            return job["state"] in FINAL_STATES and job

        return wait_until(ended, f"job {job_id} to end")

    def run(self, **request):
        return self.wait(self.submit(**request))

    @staticmethod
    def _created(reply):
        assert reply.is_success, reply.text
        return reply.json()


class Distributed(Embedded):
    """`cmdpkit serve` and `cmdpkit worker` on PostgreSQL and Redis."""

    def __init__(self, folder, *, hosts=1, **settings):
        super().__init__(folder, **settings)
        self.hosts = hosts
        self.workers = []

    def _start(self):
        self.redis = self._cleanup.enter_context(running(Redis(self.folder)))
        self.postgres = self._cleanup.enter_context(running(Postgres(self.folder)))
        self.settings |= {"database_url": self.postgres.new_database(), "broker_url": self.redis.url}
        super()._start()
        for _ in range(self.hosts):
            self.add_worker()

    def add_worker(self):
        log = self.folder / f"worker-{len(self.workers)}.log"
        worker = Program([*CMDPKIT, "worker"], log, env=self.env)
        self.workers.append(self._launch(worker))
        return worker
