"""A small problem whose answer is known in closed form, its logs, and short ways to send them."""

import csv
import io

import numpy as np

# Both actions lead to either state with equal chance, so each state takes half of the 10 discounted steps.
# Going fast pays 4 for a risk of 1 in "dry", and 1 in "wet". The budget buys "fast" in "dry" 60% of the time.
PAY = {("dry", "slow"): 1, ("dry", "fast"): 5, ("wet", "slow"): 1, ("wet", "fast"): 2}
OPTIMUM = 10 + 3 * 4

QUESTION = {
    "name": "road",
    "criterion": {"type": "discounted", "gamma": 0.9},
    "initial": {"dry": 0.5, "wet": 0.5},
    "maximize": "pay",
    "constraints": [{"signal": "risk", "at_most": 3}],
    "ranges": {"pay": [0, 5], "risk": [0, 1]},
}
FINITE = {"criterion": {"type": "finite_horizon", "horizon": 6}}
ALWAYS_SLOW = [{"state": state, "action": "slow", "probability": 1} for state in ("dry", "wet")]


def _transition(state, action, next_state):
    signals = {"pay": PAY[state, action], "risk": int(action == "fast")}
    return {"state": state, "action": action, "next_state": next_state, **signals}


MODEL = [_transition(*pair, after) | {"probability": 0.5} for pair in PAY for after in ("dry", "wet")]


def problem(**changes):
    return QUESTION | {"transitions": MODEL} | changes


def log_rows(seed, count=4000):
    rng, pairs = np.random.default_rng(seed), list(PAY)
    return [
        _transition(*pairs[pair], ("dry", "wet")[after])
        for pair, after in rng.integers((4, 2), size=(count, 2))
    ]


def to_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def from_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def upload(service, kind, content, **fields):
    """`content` is a file's bytes, or its rows."""
    file = ("table.csv", content if isinstance(content, bytes) else to_csv(content))
    reply = service.http.post(f"/v1/{kind}", files={"file": file}, data=fields)
    assert reply.status_code == 201, reply.text
    return reply.json()


def get(service, path, **query):
    reply = service.http.get(f"/v1/{path}", params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(reply, status):
    """The body of an error, once its form has been checked."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    details = reply.json()
    assert details["status"] == status
    assert details["title"]
    return details


def newest(service):
    """The latest thing of each kind, which changes whenever something is stored."""
    kinds = ("problems", "datasets", "policies", "jobs")
    return [[item["id"] for item in get(service, kind, limit=1)["items"]] for kind in kinds]


def batch(name):
    episode = {"states": ["dry", "wet"] * 3 + ["dry"], "actions": ["slow"] * 6}
    return {"id": name, "episodes": [episode | {"signals": {"pay": [1] * 6, "risk": [0] * 6}}]}


def post(service, path, body=None):
    return service.http.post(f"/v1/{path}", json=body).raise_for_status().json()


def add_trial(service):
    """The path of a trial that has one episode."""
    job = service.run(algorithm="plan", problem_id=service.add_problem(problem()))
    post(service, f"jobs/{job['id']}/trial/episodes", batch("first"))
    return f"jobs/{job['id']}/trial"


def add_learner(service):
    spec = QUESTION | FINITE | {"states": ["dry", "wet"], "actions": ["slow", "fast"]}
    learner_id = post(service, "learners", {"problem_id": service.add_problem(spec)})["id"]
    post(service, f"learners/{learner_id}/episodes", batch("first"))
    return {"learner_id": learner_id, "frozen_id": post(service, f"learners/{learner_id}/frozen")["id"]}
