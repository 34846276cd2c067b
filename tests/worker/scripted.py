"""Jobs of the algorithm in injected/, as a test sees them."""

import tempfile
from pathlib import Path

import psutil

from tests.harness.processes import is_alive, wait_until

ENV = {"PYTHONPATH": str(Path(__file__).with_name("injected"))}
SPEC = {
    "criterion": {"type": "discounted", "gamma": 0.5},
    "initial": {"s": 1},
    "maximize": "gain",
    "constraints": [{"signal": "cost", "at_most": 1}],
    "transitions": [
        {"state": "s", "action": "work", "next_state": "s", "probability": 1, "gain": 1, "cost": 1},
        {"state": "s", "action": "rest", "next_state": "s", "probability": 1, "gain": 0, "cost": 0},
    ],
}


def plan_succeeds(service):
    return service.run(algorithm="plan", problem_id=service.add_problem(SPEC))["state"] == "succeeded"


class ScriptedJob:
    def __init__(self, service, act, **request):
        self.service = service
        self.folder = Path(tempfile.mkdtemp(dir=service.folder))
        options = {"act": act, "folder": str(self.folder)}
        self.request = {"algorithm": "scripted", "problem_id": service.add_problem(SPEC), "options": options}
        self.id = service.submit(**self.request, **request)

    def read(self):
        return self.service.job(self.id)

    def wait(self):
        return self.service.wait(self.id)

    def finish(self):
        (self.folder / "finish").touch()
        return self.wait()

    def cancel(self):
        self.service.http.post(f"/v1/jobs/{self.id}/cancel").raise_for_status()

    def iterations(self):
        points = self.service.http.get(f"/v1/jobs/{self.id}/curves").json()["points"]
        return [point["iteration"] for point in points]

    def starts(self):
        """The id of the process of each attempt so far."""
        pids = self.folder / "pids"
        return [int(pid) for pid in pids.read_text().split()] if pids.exists() else []

    def process(self, attempt=1):
        """Waits for that attempt to start."""
        wait_until(lambda: len(self.starts()) >= attempt, f"attempt {attempt} to start")
        return psutil.Process(self.starts()[attempt - 1])


def wait_for_death(process):
    wait_until(lambda: not is_alive(process), "the solver process to end")
