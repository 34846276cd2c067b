"""Put a pump's policy to work: learn it, ask it for decisions, confirm it, learn again, and see a drift.

    cmdpkit serve
    CMDPKIT_API_KEY=... python examples/policy_in_use.py http://127.0.0.1:8000

A simulator stands in for the plant. The service may be restarted while the pumps run.
"""

import sys
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import cmdpkit
from cmdpkit.examples.pump import Pump
from cmdpkit.results.in_use import PolicyComparison, TrialReport

# A pump that fails is replaced, so its discounted failures never come near 4. Saying so saves many episodes.
PROMISE = {"episode_ranges": {"failure": [0, 4]}}
PUMPS, STEPS, MOST_WEEKS = 400, 120, 30


class WornOutPump(Pump):
    """It fails as if it had more wear than its gauge shows."""

    def step(self, x, action, rng):
        after, profit, failed, ended = super().step(x + np.array([0.25, 0, 0]), action, rng)
        after[:, 0] = (after[:, 0] - 0.25).clip(min=0)
        return after, profit, failed, ended


@dataclass
class Plant:
    """Its key can only ask for decisions and post episodes."""

    client: cmdpkit.Client
    job_id: str
    pump: Pump = field(default_factory=Pump)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))
    weeks: list[pd.DataFrame] = field(default_factory=list)

    def run_a_week(self) -> None:
        """One episode for each pump. The batch has an id, so it counts once even if its reply is lost."""
        x, steps = self.pump.start(PUMPS, self.rng), []
        for step in range(STEPS):
            rows = pd.DataFrame(self.pump.shown(x))
            # The seed only makes this example repeatable. A real plant sends none.
            decisions = self.client.decide(self.job_id, rows, seed=int(self.rng.integers(2**50)))
            actions, propensities = zip(*((each.action, each.propensity) for each in decisions), strict=True)
            x, profit, failure, _ = self.pump.step(
                x, np.array(list(map(Pump.actions.index, actions))), self.rng
            )
            outcome = {"profit": profit, "failure": failure, "terminated": False}
            steps.append(
                rows.assign(episode=rows.index, step=step, action=actions, propensity=propensities, **outcome)
            )
        self.weeks.append(pd.concat(steps))
        self.client.post_episodes(self.job_id, self.weeks[-1], batch_id=f"week-{len(self.weeks)}")


def watch(client: cmdpkit.Client, plant: Plant, until: str) -> TrialReport:
    """The verdict stays valid however often it is read, so it is fair to stop once it is the one awaited."""
    for _ in range(MOST_WEEKS):
        plant.run_a_week()
        report = client.trial(plant.job_id)
        print(f"Week {len(plant.weeks)}: {report.certificate.reason}")
        if report.verdict in (until, "violated"):
            break
    return report


def learn(client: cmdpkit.Client, problem_id: str, dataset_id: str) -> str:
    # Two looks at one growing log share a risk of 5%.
    job = client.submit("policy-tree", problem_id, dataset_id, options={"max_rules": 8, "confidence": 0.975})
    result = client.wait(job.id)
    print(f"{result.certificate.reason} Its profit is about {result.objective.value:.3g}.")
    return job.id


def main(client: cmdpkit.Client, url: str) -> tuple[Plant, TrialReport, PolicyComparison, TrialReport]:
    # Nobody recorded how likely the operators' actions were.
    log = pd.DataFrame(Pump().log(500, np.random.default_rng(0))).drop(columns="propensity")
    problem, dataset = (
        client.upload_problem(Pump().spec()),
        client.upload_dataset(log, features=Pump.features),
    )
    job_id = learn(client, problem.id, dataset.id)
    print(client.compare(job_id, limit=3))

    client.start_trial(job_id, PROMISE)
    key = client.create_key("plant", role="decide")
    with cmdpkit.Client(url, key.key, retry_for=120) as production:
        plant = Plant(production, job_id)
        confirmed = watch(client, plant, until="certified")

        longer = client.upload_dataset(plant.weeks, extends=dataset.id)
        change = client.compare(learn(client, problem.id, longer.id), against=job_id, limit=3)
        print(change)

        plant.pump = WornOutPump()
        drifted = watch(client, plant, until="violated")
    client.revoke_key(key.id)
    return plant, confirmed, change, drifted


if __name__ == "__main__":
    with cmdpkit.Client(sys.argv[1], retry_for=120) as operator:
        main(operator, sys.argv[1])
