"""One quick use of every dependency, which `scripts/test-lowest` runs on the oldest versions allowed.

Its name keeps it out of the ordinary run, whose other tests cover all of this on the pinned versions.
"""

import csv
import json
import subprocess
import tomllib
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import walk_packages

import pyarrow as pa
import pytest
from kombu.exceptions import OperationalError
from numpy.random import default_rng
from packaging.requirements import Requirement
from packaging.version import Version
from pyarrow import parquet
from sklearn.ensemble import HistGradientBoostingRegressor

import cmdpkit
from cmdpkit.algorithms import ALGORITHMS, load_algorithm
from cmdpkit.examples.pump import Pump
from cmdpkit.tables.writing import csv_chunks
from cmdpkit_worker.celery_host import _celery_app
from cmdpkit_worker.warm_up import BRIEF
from tests.api import inputs
from tests.api.inputs import get, log_rows, problem, upload
from tests.harness.processes import wait_until
from tests.harness.servers import TlsRedis, running, self_signed
from tests.harness.services import CMDPKIT, Distributed, Embedded
from tests.tables.writers import workbook, write_minari

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
ROWS = log_rows(0)


def job_of(algorithm):
    """From its row in the table of algorithms, with a short run."""
    row = load_algorithm(algorithm)
    return {
        "algorithm": algorithm,
        "spec": problem() if "discounted" in row.criteria else problem(**inputs.FINITE),
        "log": None if row.needs == "model" else ROWS,
        "policy": inputs.ALWAYS_SLOW if row.needs == "policy" else None,
        "options": {name: value for name, value in BRIEF.items() if name in row.options.model_fields},
    }


# Add a job here when it reaches a library that no other does. `features` names columns of its `log`.
JOBS = {name: job_of(name) for name in ALGORITHMS} | {
    "policy-tree": {
        "algorithm": "policy-tree",
        "spec": Pump().spec(),
        "log": "".join(
            csv_chunks({k: v.tolist() for k, v in Pump().log(60, default_rng(0)).items()})
        ).encode(),
        "features": Pump.features,
    },
    "dpdl by sampling": job_of("dpdl") | {"options": {"gradient": "sample", "iterations": 20}},
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("embedded"), workers=1) as started:
        yield started


@pytest.fixture(scope="module")
def client(service):
    with cmdpkit.Client(service.url, service.key) as opened:
        yield opened


@pytest.mark.parametrize("declared", PROJECT["project"]["dependencies"])
def test_the_version_is_the_lowest_that_is_declared(declared):
    requirement = Requirement(declared)
    [lowest] = (Version(each.version) for each in requirement.specifier if each.operator == ">=")
    assert Version(version(requirement.name)) == lowest


def test_every_module_imports():
    for folder in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        package = import_module(Path(folder).name)
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            # These two are run, and not imported.
            if module.name not in ("cmdpkit.__main__", "cmdpkit_migrations.env"):
                import_module(module.name)


@pytest.mark.parametrize("name", JOBS)
def test_a_job_succeeds_and_its_policy_downloads(service, client, name, tmp_path):
    job = JOBS[name]
    request = {"problem_id": service.add_problem(job["spec"]), "options": job.get("options", {})}
    if job.get("log"):
        fields = {"features": json.dumps(job["features"])} if "features" in job else {}
        request["dataset_id"] = upload(service, "datasets", job["log"], **fields)["id"]
    if job.get("policy"):
        request["policy_id"] = upload(service, "policies", job["policy"])["id"]

    finished = service.run(algorithm=job["algorithm"], **request)

    assert finished["state"] == "succeeded", finished["error"]
    if name == "plan":
        assert finished["result"]["objective"]["value"] == pytest.approx(inputs.OPTIMUM)
    assert client.job(finished["id"]).result
    client.download(finished["id"], "curves", tmp_path / "curves.csv")
    if finished["policy_rows"] is not None:
        client.download(finished["id"], "policy", tmp_path / "policy.csv")
        with (tmp_path / "policy.csv").open() as file:
            assert len(list(csv.DictReader(file))) == finished["policy_rows"]


def test_each_kind_of_file_is_read(client, tmp_path):
    rows = ROWS[:50]
    (tmp_path / "log.xlsx").write_bytes(workbook(log=[list(rows[0]), *(list(row.values()) for row in rows)]))
    (tmp_path / "log.csv").write_bytes(inputs.to_csv(rows))
    (tmp_path / "log.json").write_text(json.dumps(rows))
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    for path in tmp_path.glob("log.*"):
        stored = client.upload_dataset(path)
        assert stored.signals["pay"].mean == pytest.approx(sum(row["pay"] for row in rows) / 50), path.name
    assert client.upload_dataset(write_minari(tmp_path / "minari.hdf5")).rows == 4
    assert list(client.upload_dataset(tmp_path / "log.parquet", features=["state"]).features) == ["state"]


def test_the_pages_the_metrics_and_the_log_work(service):
    for path in ("/", "/docs", "/openapi.json", "/static/main.js", "/metrics"):
        assert service.http.get(path).status_code == 200, path
    assert service.http.delete(f"/v1/learners/{inputs.add_learner(service)['learner_id']}").status_code == 204
    assert inputs.refusal(service.http.post("/v1/keys", json={"name": None}), 422)["field"] == "name"
    lines = [json.loads(line) for line in service.api.output().splitlines() if line.startswith("{")]
    assert {"time", "level", "logger", "message", "route", "status"} <= lines[-1].keys()
    assert {line["level"] for line in lines} == {"info"}


def test_the_command_line_solves_and_backs_up(service, tmp_path):
    (tmp_path / "problem.json").write_text(json.dumps(problem()))
    assert "pay = 22" in subprocess.check_output([*CMDPKIT, "solve", tmp_path / "problem.json"], text=True)
    subprocess.run([*CMDPKIT, "backup", tmp_path / "backup"], env=service.env, check=True)


def test_a_worker_runs_a_job_from_postgresql_when_redis_wakes_it(tmp_path):
    with Distributed(tmp_path, workers=1, log_level="debug") as service:
        job = service.run(algorithm="plan", problem_id=service.add_problem(problem()))
        assert get(service, f"jobs/{job['id']}/policy")["total"] == 3
        wait_until(
            lambda: (
                service.submit(algorithm="plan", problem_id=job["problem_id"])
                and "woken by the broker" in service.workers[0].output()
            ),
            "a wake-up",
            timeout=60,
        )


def test_redis_with_a_certificate_for_another_name_is_refused(tmp_path):
    certificate = self_signed(tmp_path, "other.test")
    with running(TlsRedis(tmp_path, certificate, "secret")) as server:
        app = _celery_app(f"rediss://:secret@localhost:{server.port}/0?ssl_ca_certs={certificate}")
        with pytest.raises(OperationalError, match="mismatch"), app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)


def test_scikit_learn_fits_beside_these_versions_of_numpy_scipy_and_joblib():
    cases = [[at] for at in range(100)]
    assert HistGradientBoostingRegressor(max_iter=50).fit(cases, range(100)).score(cases, range(100)) > 0.9
