"""Files and jobs for the dashboard to show."""

import csv
import io
from functools import cache

import numpy as np

from cmdpkit.examples.machine import OUTCOMES, STATES, machine
from cmdpkit.markov.sampling import sample_log

LOG_COLUMNS = ("episode", "state", "action", "profit", "downtime")
MODEL_COLUMNS = ("state", "action", "next_state", "probability", "profit", "downtime")


def csv_file(name, header, rows):
    """In the form that Playwright gives to a file input."""
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return {"name": name, "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def log_rows(episodes):
    """Episode, state, action, profit and downtime. The rows say neither what came next nor how they end."""
    log = sample_log(machine(), episodes=episodes, max_steps=50)
    return zip(
        np.repeat(np.arange(episodes), np.diff(log.episode_first)),
        np.array(log.states)[log.state],
        np.array(log.actions)[log.action],
        log.signals["profit"],
        log.signals["downtime"],
        strict=True,
    )


def machine_spec(**changes):
    transitions = [dict(zip(MODEL_COLUMNS, row, strict=True)) for row in OUTCOMES]
    return machine().spec.model_dump(mode="json") | {"transitions": transitions} | changes


def example(service, name):
    return service.http.post(f"/v1/examples/{name}").raise_for_status().json()


@cache
def example_job(service, name):
    """Shared by the tests that only read it."""
    return service.run(**example(service, name))


def plan(service, **changes):
    return service.run(algorithm="plan", problem_id=service.add_problem(machine_spec(**changes)))


def submit_long_job(service):
    """It runs for many minutes, and adds to its curves all the while."""
    options = {"preset": "paper", "episodes": 10**8, "evaluate_every": 2000}
    return service.submit(**example(service, "online") | {"options": options})


def machine_log(episodes, name="log.csv"):
    return csv_file(name, LOG_COLUMNS, log_rows(episodes))


def add_file(service, path, file, **fields):
    reply = service.http.post(path, files={"file": (file["name"], file["buffer"])}, data=fields)
    return reply.raise_for_status().json()


def on_machine_log(service, episodes, **changes):
    """The inputs of a job, whose problem has no model."""
    dataset = add_file(service, "/v1/datasets", machine_log(episodes), last_row="truncated")
    problem_id = service.add_problem(machine_spec(transitions=None, **changes))
    return {"problem_id": problem_id, "dataset_id": dataset["id"]}


def never_repair():
    return csv_file("mine.csv", ("state", "action", "probability"), [(state, "run", 1) for state in STATES])


def spec_of(service, job):
    return service.http.get(f"/v1/problems/{job['problem_id']}/spec").json()


def newest(service, kind):
    return [each["id"] for each in service.http.get(f"/v1/{kind}").json()["items"]]
