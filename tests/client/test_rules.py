import pytest

import cmdpkit
from tests.harness.services import Distributed
from tests.problems.worlds import Offer, frame_of


def test_a_host_learns_the_librarys_rules_and_judges_their_download_on_a_new_log(any_service, tmp_path):
    format = "json" if isinstance(any_service, Distributed) else "csv"
    world, saved = Offer(), tmp_path / f"rules.{format}"
    frames = [frame_of(world, 3_000, seed) for seed in (0, 1)]
    first, second = (cmdpkit.read_log(each, features=world.features) for each in frames)
    here = cmdpkit.solve(world.spec(), first)
    with cmdpkit.Client(any_service.url, any_service.key) as client:
        problem = client.upload_problem(world.spec())
        datasets = [client.upload_dataset(each, features=world.features) for each in frames]
        job = client.submit("policy-tree", problem.id, datasets[0].id)
        assert client.wait(job.id) == here.result
        assert str(client.policy(job.id)) == str(here.policy)
        saved.write_bytes(any_service.http.get(f"/v1/jobs/{job.id}/policy?format={format}").content)
        policy = client.upload_policy(saved)
        judged = client.wait(client.submit("evaluate", problem.id, datasets[1].id, policy_id=policy.id).id)
    expected = cmdpkit.solve(world.spec(), second, policy=here.policy).result
    assert judged.objective.value == pytest.approx(expected.objective.value)
