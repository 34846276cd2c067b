"""docker-compose.yml without Docker: Compose validates it, and its services run as local processes."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.harness.processes import Program, free_port, require_program
from tests.harness.servers import Postgres, Redis, running
from tests.harness.services import environment, run_smoke_test

ROOT = Path(__file__).parents[2]
SECRETS = {name: secrets.token_hex(16) for name in ("CMDPKIT_API_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD")}


def compose_config(variables, folder=ROOT):
    command = [require_program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    config = compose_config(SECRETS)
    assert config.returncode == 0, config.stderr
    return json.loads(config.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    config = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert config.returncode != 0
    assert missing in config.stderr


def test_settings_go_where_the_manual_says(services, tmp_path):
    def worker_settings(**variables):
        return json.loads(compose_config(SECRETS | variables, tmp_path).stdout)["services"]["worker"][
            "environment"
        ]

    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    assert services["worker"]["environment"]["CMDPKIT_WORKERS"] == "2"
    assert worker_settings(JOBS_PER_WORKER="5")["CMDPKIT_WORKERS"] == "5"
    chosen = {"CMDPKIT_SHUTDOWN_SECONDS": "300", "CMDPKIT_WORKERS": "7", "CMDPKIT_ALLOWED_HOSTS": "a.test"}
    (tmp_path / "cmdpkit.env").write_text("".join(f"{name}={value}\n" for name, value in chosen.items()))
    assert worker_settings().items() >= chosen.items()


def test_only_the_api_is_published_and_on_loopback(services):
    ports = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert ports == [("api", "127.0.0.1")]


def test_the_image_copies_what_the_wheel_needs_and_drops_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    copied = {path for line in re.findall(r"^COPY ([^-].*)", dockerfile, re.M) for path in line.split()[:-1]}
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {package.split("/")[0] for package in wheel["packages"]} <= copied
    assert all((ROOT / path).exists() for path in copied)
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert re.findall(r"^USER (.*)", dockerfile, re.M)[-1] not in ("0", "root")


class LocalStack:
    """Each service's own command and environment, with its hosts and ports moved to loopback."""

    def __init__(self, services, folder, ports):
        self.services, self.folder, self.ports = services, folder, ports

    def localise(self, text):
        text = re.sub(r"@(postgres:5432|redis:6379)/", lambda match: f"@127.0.0.1:{match[1][-4:]}/", text)
        return re.sub(r"\b(5432|6379|8000)\b", lambda match: str(self.ports[match[1]]), text)

    def env(self, name):
        env = environment(data_dir=self.folder / name, port=self.ports["8000"])
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        return env | {key: self.localise(value) for key, value in self.services[name]["environment"].items()}

    def program(self, name):
        return Program(self.services[name]["command"], self.folder / f"{name}.log", env=self.env(name))

    def is_healthy(self, name):
        kind, *words = map(self.localise, self.services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=self.env(name), capture_output=True).returncode == 0


@pytest.mark.timeout(900)
def test_the_smoke_test_passes_on_the_services_own_commands(services, tmp_path):
    with ExitStack() as cleanup:
        database = services["postgres"]["environment"]
        postgres = Postgres(tmp_path, database["POSTGRES_USER"], database["POSTGRES_PASSWORD"])
        cleanup.enter_context(running(postgres)).new_database(database["POSTGRES_DB"])
        redis = cleanup.enter_context(running(Redis(tmp_path, *services["redis"]["command"][1:])))
        stack = LocalStack(
            services, tmp_path, {"5432": postgres.port, "6379": redis.port, "8000": free_port()}
        )
        assert stack.is_healthy("postgres")
        assert stack.is_healthy("redis")

        subprocess.run(services["migrate"]["command"], env=stack.env("migrate"), check=True)
        assert not stack.is_healthy("worker")
        programs = [cleanup.enter_context(running(stack.program(name))) for name in ("api", "worker")]
        url = stack.localise("http://127.0.0.1:8000")
        run_smoke_test(url, SECRETS["CMDPKIT_API_KEY"])
        for host, status in (("api:8000", 200), ("other:8000", 400)):
            assert httpx.get(f"{url}/healthz", headers={"Host": host}, trust_env=False).status_code == status
        assert stack.is_healthy("api")
        assert stack.is_healthy("worker")
    for program in programs:
        assert program.process.returncode == 0
        assert "broker" not in program.output()
        assert not any(secret in program.output() for secret in SECRETS.values())
