"""Decisions, trials and comparisons on the real service."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import cmdpkit
from cmdpkit import ServiceError
from cmdpkit.examples.catalog import EXAMPLES
from cmdpkit.examples.machine import machine
from tests.api.inputs import ALWAYS_SLOW, get, log_rows, problem, refusal, upload
from tests.harness.api_only import ApiOnly
from tests.in_use.shop import as_episodes, spec, table

# The budget buys `bold` a quarter of the time, as in the shop's policy.
MODEL = [
    {"state": "open", "action": action, "next_state": "open", "probability": 1, "gain": size, "cost": size}
    for action, size in (("calm", 0), ("bold", 1))
]
SHOP = spec(0.25, initial={"open": 1}, transitions=MODEL, fallback="calm")


def planned(service, asked=SHOP):
    """A job that has outlived its problem."""
    job = service.run(algorithm="plan", problem_id=service.add_problem(asked))
    service.http.delete(f"/v1/problems/{job['problem_id']}").raise_for_status()
    return job["id"]


def connect(service):
    return cmdpkit.Client(service.url, service.key)


def batch(name, seed=0, episodes=20):
    return {"id": name, "episodes": as_episodes(table(np.random.default_rng(seed), episodes, 0.1))}


def test_decisions_have_propensities_and_an_unknown_state_falls_back_or_is_named(any_service):
    def decided(job_id, *rows):
        return any_service.http.post(f"/v1/jobs/{job_id}/decisions", json={"rows": rows})

    *known, unknown = decided(planned(any_service), *[{"state": "open"}] * 400, {"state": "new"}).json()[
        "decisions"
    ]
    assert {each["action"]: each["propensity"] for each in known} == pytest.approx(
        {"calm": 0.75, "bold": 0.25}
    )
    assert all(each.keys() == {"action", "propensity"} for each in known)
    assert unknown == {"action": "calm", "propensity": 1, "fallback": True}
    strict = planned(any_service, problem())
    details = refusal(decided(strict, {"state": "dry"}, {"state": "icy"}), 422)
    assert ("state 'icy'" in details["detail"], details["row"]) == (True, 2)
    assert refusal(decided(strict, {"weather": "dry"}), 422)["field"] == "state"


def test_a_deleted_job_and_a_revoked_key_stop_answering_at_once_in_another_process(any_service, tmp_path):
    job_id, http = planned(any_service), any_service.http
    revoked, kept = (http.post("/v1/keys", json={"name": "plant", "role": "decide"}).json() for _ in range(2))
    settings = {"database_url": any_service.database_url, "api_key": any_service.key}
    with ApiOnly(tmp_path, **settings) as other:

        def statuses(key):
            headers = {"Authorization": f"Bearer {key['key']}"}
            calls = ("decisions", {"rows": [{"state": "open"}]}), ("trial/episodes", batch("a"))
            return {
                api.http.post(f"/v1/jobs/{job_id}/{path}", json=body, headers=headers).status_code
                for api in (any_service, other)
                for path, body in calls
            }

        assert statuses(revoked) == {200}
        http.delete(f"/v1/keys/{revoked['id']}").raise_for_status()
        assert (statuses(revoked), statuses(kept)) == ({401}, {200})
        http.delete(f"/v1/jobs/{job_id}").raise_for_status()
        assert statuses(kept) == {404}


def test_batches_sent_twice_and_to_two_processes_at_once_count_once(any_service, tmp_path):
    path = f"jobs/{planned(any_service)}/trial"
    with ApiOnly(tmp_path, database_url=any_service.database_url, api_key=any_service.key) as other:

        def post(at):
            api, headers = (any_service, other)[at % 2], {"Authorization": f"Bearer {any_service.key}"}
            return api.http.post(
                f"/v1/{path}/episodes", json=batch(f"b{at // 2}", at // 2), headers=headers
            ).json()

        with ThreadPoolExecutor(6) as pool:
            receipts = list(pool.map(post, range(12)))
    assert sorted(each["episodes"] for each in receipts if not each["repeated"]) == list(range(20, 121, 20))
    assert [each["episodes"] for each in get(any_service, path, max_points=2)["history"]] == [20, 120]
    refusal(any_service.http.post(f"/v1/{path}/episodes", json=batch("b0", seed=9)), 409)


def test_json_rows_and_files_give_the_report_of_a_trial_with_no_server(service, tmp_path):
    job_id, rng = planned(service), np.random.default_rng(0)
    frames = [table(rng, 200, 0.1) for _ in range(4)]
    frames[2].rename(columns={"action": "move"}).to_csv(file := tmp_path / "week.csv", index=False)
    with connect(service) as client:
        client.post_episodes(job_id, as_episodes(frames[0]))
        rows = {"id": "rows", "rows": frames[1].to_dict("records")}
        service.http.post(f"/v1/jobs/{job_id}/trial/episodes", json=rows).raise_for_status()
        sent = [client.post_episodes(job_id, file, columns={"action": "move"}) for _ in range(2)]
        client.post_episodes(job_id, frames[3])
        remote, local = client.trial(job_id), cmdpkit.Trial(SHOP, client.policy(job_id))
    assert [(each.repeated, each.episodes) for each in sent] == [(False, 600), (True, 600)]
    report = [local.add(each) for each in frames][-1]
    assert (remote.certificate, remote.objective) == (report.certificate, report.objective)
    assert [each.spend for each in remote.history] == [each.spend for each in report.history]
    assert remote.verdict == "certified"


def test_a_trial_starts_afresh_with_new_promises_and_less_of_the_risk(service):
    job_id, frame = planned(service, SHOP | {"ranges": None}), table(np.random.default_rng(0), 500, 0.1)
    with connect(service) as client:
        assert client.start_trial(job_id, {"confidence": 0.9}).ordinal == 1
        client.post_episodes(job_id, frame, batch_id="a")
        assert "without the range of cost" in client.trial(job_id).certificate.reason
        with pytest.raises(ServiceError, match="unknown signal 'cots'"):
            client.start_trial(job_id, {"ranges": {"cots": [0, 1]}})
        assert client.trial(job_id).episodes == 500
        assert client.start_trial(job_id, {"ranges": {"cost": [0, 1]}}).episodes == 0
        assert not client.post_episodes(job_id, frame, batch_id="a").repeated
        report = client.trial(job_id)
    assert (report.verdict, report.ordinal, len(report.history)) == ("certified", 2, 1)


def test_a_long_run_average_has_decisions_but_no_trial(service):
    job_id = planned(service, problem(criterion={"type": "average"}))
    assert "not average" in refusal(service.http.get(f"/v1/jobs/{job_id}/trial"), 409)["detail"]
    with connect(service) as client:
        assert client.decide(job_id, [{"state": "dry"}])[0].action == "fast"


def test_a_policy_is_compared_with_its_log_another_job_or_an_upload(service):
    problem_id, rows = service.add_problem(problem()), log_rows(0)
    dataset_id, slow = upload(service, "datasets", rows)["id"], upload(service, "policies", ALWAYS_SLOW)["id"]
    learned = service.run(algorithm="adaptive-dpdl", problem_id=problem_id, dataset_id=dataset_id)["id"]
    plan = service.run(algorithm="plan", problem_id=problem_id)["id"]
    with connect(service) as client:
        assert client.compare(learned) == cmdpkit.compare(client.policy(learned), data=rows)
        assert client.compare(plan, learned).weighted_by == "log"
        # The plan goes fast in 60% of the dry half of the steps.
        assert client.compare(plan, slow).difference == pytest.approx(0.3)
        assert client.compare(plan, dataset_id=dataset_id).against == "logged"
        for arguments, cause in (
            ((plan,), "needs another policy"),
            ((plan, "nothing"), "has the id 'nothing'"),
        ):
            with pytest.raises(ServiceError, match=cause):
                client.compare(*arguments)


def other_policies(client, job_id, names):
    """Each can be downloaded, asked, tried and compared, until its job is deleted."""
    rows = [{"state": "worn", "wear": 0.6, "load": 70, "temperature": 20}] * 50
    calls = (
        client.policy,
        client.trial,
        client.compare,
        lambda job, which: client.decide(job, rows, which=which),
    )
    for which in names:
        chances = client.policy(job_id, which=which).probabilities(rows[0])
        drawn = {each.action: each.propensity for each in client.decide(job_id, rows, which=which)}
        assert drawn == pytest.approx({action: chances[action] for action in drawn})
        assert client.compare(job_id, job_id, which=which, against_which=which).total == 0
    assert client.compare(job_id, job_id, which=names[0]).total > 0
    for is_deleted, which in ((False, "corner-99"), *((True, each) for each in names)):
        if is_deleted and which == names[0]:
            client.delete("jobs", job_id)
        for call in calls:
            with pytest.raises(ServiceError) as gone:
                call(job_id, which=which)
            assert gone.value.status == 404


def submitted(client, algorithm, asked, log, **options):
    job = client.submit(
        algorithm, client.upload_problem(asked).id, client.upload_dataset(log).id, options=options
    )
    return job.id, client.wait(job.id)


def bolder_than_certified():
    """The machine, and a short log that leaves a best guess."""
    operators = EXAMPLES["learn"].build()[1]
    shorter = (
        operators.without_last_rows(np.arange(len(operators)) >= stop)
        for stop in operators.episode_first[20:200:10]
    )
    return machine(), next(log for log in shorter if cmdpkit.solve(machine(), log).best_guess)


def stored_chunks(service, job_id):
    with closing(sqlite3.connect(service.data_dir / "cmdpkit.sqlite")) as connection:
        return connection.execute(
            "SELECT count(*) FROM chunks WHERE owner_id LIKE ?", [f"{job_id}%"]
        ).fetchone()[0]


def test_a_best_guess_has_a_trial_of_its_own_and_goes_with_its_job(service):
    with connect(service) as client:
        job_id, _ = submitted(client, "adaptive-dpdl", *bolder_than_certified())
        played = cmdpkit.sample_log(machine(), client.policy(job_id, which="best_guess"), episodes=50, seed=1)
        client.post_episodes(job_id, played, which="best_guess")
        report = client.trial(job_id, which="best_guess")
        assert (report.episodes, report.adherence.follows, client.trial(job_id).episodes) == (50, True, 0)
        assert stored_chunks(service, job_id)
        other_policies(client, job_id, ["best_guess"])
    assert not stored_chunks(service, job_id)


def test_a_frontiers_corners_are_tried_against_their_own_budgets_and_go_with_their_job(service):
    with connect(service) as client:
        job_id, result = submitted(
            client, "frontier", machine(), cmdpkit.sample_log(machine(), episodes=1000)
        )
        names = [f"corner-{at}" for at in range(len(result.frontier.corners))]
        limits = [client.trial(job_id, which=each).certificate.constraints[0].at_most for each in names]
        assert len(names) > 1
        assert limits == [each.budget for each in result.frontier.corners]
        other_policies(client, job_id, names)
    assert not stored_chunks(service, job_id)
