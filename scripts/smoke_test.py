"""Run DPDL, Adaptive-DPDL and UOpt-RPGPD on a live service, and check what comes back.

    python3 scripts/smoke_test.py URL [KEY]

The key defaults to CMDPKIT_API_KEY. It needs only the standard library, and deletes what it uploads.
"""

import argparse
import json
import os
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PATIENCE = 600
# State, action, next state, probability, profit, risk.
MODEL = (
    ("calm", "steady", "calm", 0.9, 0.3, 0.0),
    ("calm", "steady", "tense", 0.1, 0.3, 0.0),
    ("calm", "push", "calm", 0.5, 1.0, 0.4),
    ("calm", "push", "tense", 0.5, 1.0, 0.4),
    ("tense", "steady", "calm", 0.7, 0.1, 0.1),
    ("tense", "steady", "tense", 0.3, 0.1, 0.1),
    ("tense", "push", "tense", 1.0, 0.8, 1.0),
)
COLUMNS = ("state", "action", "next_state", "probability", "profit", "risk")
BUDGET = 1.5
DISCOUNTED = {"type": "discounted", "gamma": 0.8}
FINITE_HORIZON = {"type": "finite_horizon", "horizon": 5}
# Under either criterion, a policy that never pushes earns less than this.
TIMID_PROFIT = 1.5


class SmokeError(Exception):
    pass


def expect(condition, what):
    if not condition:
        raise SmokeError(f"expected {what}")


class Service:
    def __init__(self, url, key, cleanup):
        self.url, self.key, self.cleanup = url.rstrip("/"), key, cleanup

    def send(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": content_type, "Prefer": "wait=20"}
        try:
            with urlopen(Request(self.url + path, body, headers, method=method), timeout=60) as reply:
                return json.loads(reply.read() or "null")
        except HTTPError as error:
            raise SmokeError(f"{method} {path} answered {error.code}: {error.read().decode()}") from None

    def create(self, collection, body, content_type="application/json"):
        created = self.send("POST", collection, body.encode(), content_type)
        self.cleanup.callback(self.send, "DELETE", f"{collection}/{created['id']}")
        return created["id"]

    def upload(self, table):
        part = f'Content-Disposition: form-data; name="file"; filename="smoke.csv"\r\n\r\n{table}'
        body = f"--cut\r\n{part}\r\n--cut--\r\n"
        return self.create("/v1/datasets", body, "multipart/form-data; boundary=cut")

    def wait_until_ready(self):
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self.send("GET", "/readyz")
            except (SmokeError, OSError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    def run(self, **request):
        path = f"/v1/jobs/{self.create('/v1/jobs', json.dumps(request))}"
        deadline = time.monotonic() + PATIENCE
        while (job := self.send("GET", path))["finished_at"] is None:
            if time.monotonic() > deadline:
                self.send("POST", f"{path}/cancel")
        return job


def problem(criterion):
    return json.dumps(
        {
            "name": "smoke test",
            "criterion": criterion,
            "initial": {"calm": 1},
            "maximize": "profit",
            "constraints": [{"signal": "risk", "at_most": BUDGET}],
            "ranges": {"profit": [0, 1], "risk": [0, 1]},
            "transitions": [dict(zip(COLUMNS, row, strict=True)) for row in MODEL],
        }
    )


def random_log(episodes=1000, steps=20):
    rng = random.Random(0)
    lines = ["episode,state,action,next_state,profit,risk"]
    for episode in range(episodes):
        state = "calm"
        for _ in range(steps):
            outcomes = [row for row in MODEL if row[0] == state]
            _, action, next_state, _, profit, risk = rng.choices(outcomes, [row[3] for row in outcomes])[0]
            lines.append(f"{episode},{state},{action},{next_state},{profit},{risk}")
            state = next_state
    return "\n".join(lines)


def check(service, job):
    """Beside a log, the problem's model gives each `true_value`. Without a log, `value` is itself exact."""
    expect(job["state"] == "succeeded", f"{job['algorithm']} to succeed, not {job['state']}: {job['error']}")
    path = f"/v1/jobs/{job['id']}"
    certificate = service.send("GET", f"{path}/certificate")
    exact = "true_value" if job["dataset_id"] else "value"
    profit, risk = job["result"]["objective"][exact], certificate["constraints"][0][exact]
    print(f"{job['algorithm']}: {certificate['verdict']}, profit {profit:.3f}, risk {risk:.3f} of {BUDGET}")

    expect(profit > TIMID_PROFIT, f"a profit above {TIMID_PROFIT}")
    expect(certificate["verdict"] != "certified" or risk <= BUDGET + 1e-6, "a certified policy to be safe")
    expect(certificate["verify"] or not job["dataset_id"], "the outcomes of VERIFY")
    expect(service.send("GET", f"{path}/curves")["points"], "learning curves")
    totals = Counter()
    for row in service.send("GET", f"{path}/policy")["rows"]:
        totals[row.get("step"), row["state"]] += row["probability"]
    expect({state for _, state in totals} == {"calm", "tense"}, "a policy for both states")
    expect(all(abs(total - 1) < 1e-9 for total in totals.values()), "probabilities that sum to 1")
    return certificate["verdict"]


def smoke_test(url, key):
    with ExitStack() as cleanup:
        service = Service(url, key, cleanup)
        service.wait_until_ready()
        offline = {
            "problem_id": service.create("/v1/problems", problem(DISCOUNTED)),
            "dataset_id": service.upload(random_log()),
        }
        check(service, service.run(algorithm="dpdl", **offline))
        verdict = check(service, service.run(algorithm="adaptive-dpdl", **offline))
        expect(verdict == "certified", "adaptive-dpdl to certify its policy on so large a log")
        episodic = service.create("/v1/problems", problem(FINITE_HORIZON))
        check(service, service.run(algorithm="uopt-rpgpd", problem_id=episodic, options={"episodes": 20_000}))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("key", nargs="?", default=os.environ.get("CMDPKIT_API_KEY"))
    arguments = parser.parse_args()
    if not arguments.key:
        parser.error("give a key, or set CMDPKIT_API_KEY")
    try:
        smoke_test(arguments.url, arguments.key)
    except (SmokeError, OSError) as error:
        sys.exit(f"The smoke test failed: {error}")
    print("The smoke test passed.")


if __name__ == "__main__":
    main()
