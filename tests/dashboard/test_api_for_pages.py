"""What the API offers for the dashboard's sake."""

import json

import numpy as np
import pytest

from cmdpkit.examples.machine import machine
from cmdpkit.results.http_records import JobRequest
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import curves, inputs, jobs
from cmdpkit_app.store.sql.migrate import migrate
from tests.dashboard.inputs import machine_spec, plan


@pytest.mark.parametrize(("after", "stretches"), [(-1, 10), (399, 6), (994, 50), (999, 3)])
def test_thinned_curves_keep_the_extremes_of_each_stretch(database, after, stretches):
    migrate(database)
    request = JobRequest(algorithm="plan", problem_id=inputs.add_problem(database, machine()).id)
    job_id = jobs.submit(database, Settings(), request).id
    noise = np.random.default_rng(0).normal(size=(1000, 2)).tolist()
    points = [
        {"iteration": 3 * at, "a": a} | ({"b": b} if at % 90 > 40 else {}) for at, (a, b) in enumerate(noise)
    ]
    with database.write() as connection:
        for first in range(0, 1000, 17):
            curves.append_points(connection, job_id, first, points[first : first + 17])
    found = jobs.get_curves(database, job_id, after, stretches, extremes=True)

    later = range(after + 1, 1000)
    for name in "ab":
        expected = {at for at in (*later[:1], *later[-1:]) if name in points[at]}
        for stretch in np.array_split(later, stretches):
            values = sorted((points[at][name], at) for at in stretch if name in points[at])
            expected |= {at for _, at in values[:1] + values[-1:]}
        kept = [(each["iteration"], each[name]) for each in found.points if name in each]
        assert kept == [(3 * at, points[at][name]) for at in sorted(expected)]
    assert found.total == len(later)


def test_a_stored_model_serves_new_budgets_and_nothing_that_it_was_not_checked_for(service):
    stored = service.add_problem(machine_spec())
    spec = service.http.get(f"/v1/problems/{stored}/spec").json()

    def ask(**changes):
        parts = {"spec": (None, json.dumps(spec | changes)), "model_of": (None, stored)}
        return service.http.post("/v1/problems", files=parts).json()

    looser = [{"signal": "downtime", "at_most": 0.9}]
    job = service.run(algorithm="plan", problem_id=ask(constraints=looser)["id"])
    assert job["objective"]["value"] == pytest.approx(plan(service, constraints=looser)["objective"]["value"])
    assert ask(ranges={"downtime": [0, 0.1]})["field"] == "ranges"
    assert "lacks 'noise'" in ask(maximize="noise")["detail"]


def test_searches_and_the_list_of_trials_work_on_each_database(any_service):
    def items(path, **query):
        return any_service.http.get(path, params=query).raise_for_status().json()["items"]

    job = plan(any_service, name="Press_7", criterion={"type": "finite_horizon", "horizon": 1})
    infeasible = plan(any_service, name="Press 7", constraints=[{"signal": "downtime", "at_most": 0.01}])
    for query, found in (
        ({"search": "PRESS_7"}, [job]),
        ({"search": job["id"][-6:]}, [job]),
        ({"search": "press 7", "finding": "infeasible"}, [infeasible]),
        ({"search": "press 7", "finding": "violated"}, []),
    ):
        assert [each["id"] for each in items("/v1/jobs", **query)] == [each["id"] for each in found]

    episode = {"states": ["good", "good"], "actions": ["run"], "signals": {"profit": [10], "downtime": [0]}}
    for name in ("one", "two"):
        batch = {"id": name, "episodes": [episode]}
        any_service.http.post(f"/v1/jobs/{job['id']}/trial/episodes", json=batch).raise_for_status()
    own = [each for each in items("/v1/trials") if each["job_id"] in (job["id"], infeasible["id"])]
    assert own == [{"job_id": job["id"], "which": None, "problem_name": "Press_7"}]
