"""The worked example goes round the whole loop, on a service that is killed on the way."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from cmdpkit import Client
from examples import policy_in_use
from tests.api.inputs import get
from tests.harness.processes import wait_until
from tests.harness.services import Embedded


def test_a_policy_is_confirmed_through_a_restart_learned_again_and_then_seen_to_drift(tmp_path):
    with (
        Embedded(tmp_path, workers=1) as service,
        Client(service.url, service.key, retry_for=120) as client,
        ThreadPoolExecutor(1) as background,
    ):

        def has_episodes():
            jobs = get(service, "jobs", state="succeeded")["items"]
            return jobs and get(service, f"jobs/{jobs[0]['id']}/trial")["episodes"]

        running = background.submit(policy_in_use.main, client, service.url)
        wait_until(lambda: running.done() or has_episodes(), "the first week")
        service.api.restart()
        plant, confirmed, change, drifted = running.result()

        for at, week in enumerate(plant.weeks, 1):
            assert client.post_episodes(plant.job_id, week, batch_id=f"week-{at}").repeated
        assert client.trial(plant.job_id) == drifted
        second, first = get(service, "jobs")["items"]
        rows = get(service, f"datasets/{second['dataset_id']}")["rows"]

    played, episodes = pd.concat(plant.weeks), policy_in_use.PUMPS * len(plant.weeks)
    assert first["verdict"] == confirmed.verdict == "certified"
    assert rows == 50_000 + confirmed.steps
    assert 0 < change.difference < 0.5
    assert (drifted.verdict, drifted.adherence.follows) == ("violated", True)
    assert (drifted.episodes, drifted.steps) == (episodes, len(played))
    spend = (played.failure * 0.95**played.step).sum() / episodes
    assert drifted.certificate.constraints[0].value == pytest.approx(spend)
