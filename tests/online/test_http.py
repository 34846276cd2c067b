"""Live learners on the real service."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.random import default_rng

from cmdpkit import Client
from cmdpkit.tables.policies import read_policy
from examples import live_learner
from tests.harness.processes import wait_until
from tests.harness.services import Embedded
from tests.online.problems import frozen_lake, true_totals
from tests.online.test_live import FREE, SPEC, one_step, play


def batch(name, episodes=3, cost=0):
    return {"id": name, "episodes": [one_step(cost=cost).model_dump()] * episodes}


def uniform_batch(name, episodes):
    return {"id": name, "episodes": [each.model_dump() for each in FREE] * (episodes // 2)}


@pytest.fixture
def http(any_service):
    return any_service.http


@pytest.fixture
def learner(any_service, http):
    created = http.post("/v1/learners", json={"problem_id": any_service.add_problem(SPEC)})
    assert created.status_code == 201, created.text
    return f"/v1/learners/{created.json()['id']}"


def test_a_learner_improves_on_gymnasium_through_a_kill_and_counts_each_episode_once(tmp_path):
    lake = frozen_lake("FrozenLake-v1", live_learner.HORIZON, 0.1)

    with Embedded(tmp_path, workers=1) as service, ThreadPoolExecutor(1) as background:
        http = service.http

        def totals(owner):
            (tmp_path / "policy.csv").write_text(http.get(f"{owner}/policy?format=csv").text)
            return true_totals(lake, read_policy(tmp_path / "policy.csv"))

        learner, player = live_learner.create_learner(http), live_learner.Player(http)
        before = totals(learner)
        playing = background.submit(lambda: [player.play(learner, f"b{at}", 50) for at in range(40)])
        wait_until(lambda: playing.done() or http.get(learner).json()["episodes"] >= 500, "some batches")
        service.api.restart()
        sent = playing.result()

        assert all(http.post(f"{learner}/episodes", json=each).json()["repeated"] for each in sent)
        info, points = http.get(learner).json(), http.get(f"{learner}/curves").json()["points"]
        assert info["steps"] == sum(len(episode["actions"]) for each in sent for episode in each["episodes"])
        assert info["episodes"] == 2000
        assert [point["iteration"] for point in points] == list(range(50, 2001, 50))

        frozen = live_learner.certify(player, learner)
        after = totals(f"{learner}/frozen/{frozen['id']}")
    assert before["gain"] < 0.02 and before["cost"] > 0.9
    assert after["gain"] > 0.27
    assert frozen["certificate"]["verdict"] == "certified"
    assert after["cost"] <= frozen["certificate"]["constraints"][0]["bound"] <= 0.1


def test_batches_sent_together_and_twice_count_once(http, learner):
    def post(at):
        return http.post(f"{learner}/episodes", json=batch(f"b{at // 2}")).json()

    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(post, range(12)))
    assert sorted(each["episodes"] for each in receipts if not each["repeated"]) == [3, 6, 9, 12, 15, 18]
    assert http.get(learner).json()["episodes"] == 18
    curves = http.get(f"{learner}/curves?after=1&max_points=2").json()
    assert ([point["index"] for point in curves["points"]], curves["total"]) == ([2, 5], 4)
    assert len(http.get(f"{learner}/curves?format=csv").text.splitlines()) == 7


def test_an_id_cannot_be_reused_for_other_episodes_or_to_certify(http, learner):
    frozen = f"{learner}/frozen/{http.post(f'{learner}/frozen').json()['id']}"
    assert http.post(f"{learner}/episodes", json=batch("a")).status_code == 200
    assert http.post(f"{learner}/episodes", json=batch("a", cost=1)).status_code == 409
    assert http.post(f"{frozen}/episodes", json=batch("a")).status_code == 409


def test_a_refused_batch_stores_nothing(http, learner):
    refused = http.post(f"{learner}/episodes", json=batch("a", cost=7))
    assert (refused.status_code, refused.json()["field"]) == (422, "episodes.0")
    assert http.post(f"{learner}/episodes", json=batch("a")).json() == {
        "id": "a",
        "repeated": False,
        "episodes": 3,
    }


def test_a_frozen_policy_keeps_its_own_rows_and_evidence(http, learner):
    first, second = (f"{learner}/frozen/{http.post(f'{learner}/frozen').json()['id']}" for _ in range(2))
    rows = http.get(f"{first}/policy").json()
    assert http.get(f"{first}/certificate").json()["verdict"] == "not_certified"
    http.post(f"{learner}/episodes", json=batch("training", 20))
    for owner, name in ((first, "a"), (first, "a"), (second, "b")):
        assert http.post(f"{owner}/episodes", json=uniform_batch(name, 200)).json()["episodes"] == 200
    assert http.get(f"{first}/policy").json() == rows != http.get(f"{learner}/policy").json()
    assert http.get(learner).json()["episodes"] == 20
    later, earlier = (each["certificate"] for each in http.get(f"{learner}/frozen").json()["items"])
    assert earlier["verdict"] == "certified"
    assert earlier["constraints"][0]["bound"] < later["constraints"][0]["bound"]


def test_a_frozen_policy_refuses_part_of_an_episode_and_the_episodes_of_another_policy(http, learner):
    frozen = f"{learner}/frozen/{http.post(f'{learner}/frozen').json()['id']}"
    partial = {"id": "a", "episodes": [one_step(states=["in", "in"]).model_dump()]}
    assert "stops after 1 of 2 steps" in http.post(f"{frozen}/episodes", json=partial).json()["detail"]
    assert "with its randomness" in http.post(f"{frozen}/episodes", json=batch("b", 300)).json()["detail"]
    assert http.get(frozen).json()["episodes"] == 0


def test_the_client_runs_a_learner(service):
    with Client(service.url, service.key) as client:
        learner, rng = (
            client.create_learner(client.upload_problem(SPEC).id, {"margin_scale": 3}),
            default_rng(0),
        )
        for _ in range(5):
            client.post_learner_episodes(learner.id, play(client.learner_policy(learner.id), 200, rng))
        frozen = client.freeze(learner.id, {"cost": [0, 1]})
        episodes = [
            each.model_dump() for each in play(client.learner_policy(learner.id, frozen.id), 2000, rng)
        ]
        receipts = [
            client.post_learner_episodes(learner.id, episodes, frozen.id, batch_id="a") for _ in range(2)
        ]

        assert [(each.repeated, each.episodes) for each in receipts] == [(False, 2000), (True, 2000)]
        assert client.frozen(learner.id, frozen.id).certificate.verdict == "certified"
        assert [each.id for each in client.frozen_policies(learner.id)] == [frozen.id]
        assert (
            client.learner(learner.id).episodes == client.learner_curves(learner.id)[-1]["iteration"] == 1000
        )
        assert next(client.learners()).id == learner.id
        client.delete("learners", learner.id)
        assert learner.id not in [each.id for each in client.learners()]


def test_a_problem_is_kept_until_its_learner_is_deleted(http, learner):
    info = http.get(learner).json()
    frozen = f"{learner}/frozen/{http.post(f'{learner}/frozen').json()['id']}"
    http.post(f"{learner}/episodes", json=batch("a"))
    assert http.get("/v1/learners?limit=1").json()["items"][0]["id"] == info["id"]
    assert http.delete(f"/v1/problems/{info['problem_id']}").status_code == 409
    assert http.delete(learner).status_code == 204
    assert [http.get(path).status_code for path in (learner, frozen, f"{frozen}/policy")] == [404] * 3
    assert http.delete(f"/v1/problems/{info['problem_id']}").status_code == 204


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"criterion": {"type": "total"}}, "finite_horizon"),
        ({"actions": None}, "declares its states and actions"),
    ],
)
def test_a_problem_that_cannot_be_learned_live_is_refused(service, changes, message):
    refused = service.http.post("/v1/learners", json={"problem_id": service.add_problem(SPEC | changes)})
    assert refused.status_code == 422
    assert message in refused.json()["detail"]
