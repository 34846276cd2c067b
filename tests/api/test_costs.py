"""A small request costs the API little, however many come at once. `benchmarks.service` has the figures."""

import sys
from functools import partial

import numpy as np
import psutil
import pytest
from fastapi.routing import iter_route_contexts
from pydantic import ValidationError

from cmdpkit.data.problem import Problem, count_pairs
from cmdpkit.data.space import build_space, resolve_labels
from cmdpkit.data.spec import Spec
from cmdpkit.errors import InputError
from cmdpkit.online.live_records import Batch
from cmdpkit_app.server.app import create_app
from cmdpkit_app.settings import MB, Settings
from cmdpkit_app.store.encoding.records import pack_policy
from tests.api import costly
from tests.harness.services import Embedded


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux tells a process's peak of memory")
    with Embedded(tmp_path_factory.mktemp("capped"), workers=1) as service:
        api = psutil.Process(service.api.process.pid)
        # This counts each thread's whole stack, so it is wider than what may be resident.
        api.rlimit(psutil.RLIMIT_DATA, (api.memory_info().data + 900 * MB, psutil.RLIM_INFINITY))
        yield service


@pytest.mark.parametrize(
    ("case", "copies"),
    [
        pytest.param(costly.vast_spec, 8, id="spec"),
        pytest.param(costly.learner_on_vast_spec, 8, id="learner"),
        pytest.param(costly.job_on_a_wide_spec, 2, id="job"),
        pytest.param(costly.page_of_a_long_plan, 16, id="page"),
        pytest.param(partial(costly.page_of_a_long_plan, pack=pack_policy), 16, id="page of 0.1.0"),
        pytest.param(costly.null_signals, 3, id="null signals"),
        pytest.param(costly.null_states, 8, id="null states"),
        pytest.param(costly.empty_lists, 4, id="empty lists"),
        pytest.param(costly.list_of_long_problems, 6, id="list"),
        pytest.param(costly.one_episode, 16, id="collectors"),
        pytest.param(partial(costly.packed_parquet, rows=8_000_000), 2, id="parquet"),
    ],
)
def test_no_small_request_grows_the_api_by_200_mb(capped, case, copies):
    status, send = case(capped)
    replies, peak, _ = costly.growth_mb(capped, send, copies)
    assert {reply.status_code for reply in replies} == {status}
    assert peak < 200


@pytest.mark.parametrize("path", ["datasets", "problems"])
def test_a_long_field_of_a_form_is_refused_unread(service, path):
    files = {"spec" if path == "problems" else "file": b"{}"}
    reply = service.http.post(f"/v1/{path}", files=files, data={"columns": "[" + "[]," * 100_000 + "[]]"})
    assert reply.is_client_error
    assert "256" in reply.text or "262,144" in reply.text


def test_no_route_has_its_json_parsed_on_the_event_loop(tmp_path):
    routes = list(iter_route_contexts(create_app(Settings(data_dir=tmp_path), print).routes))
    bodies = {route.path: field for route in routes if (field := getattr(route, "body_field", None))}
    assert "/v1/datasets" in bodies
    assert [path for path, field in bodies.items() if "form" not in field.field_info.media_type] == []


def test_the_schema_still_describes_each_json_body(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    for path, record, is_required in (
        ("/v1/jobs", "JobRequest", True),
        ("/v1/learners/{learner_id}/episodes", "Batch", True),
        ("/v1/learners/{learner_id}/frozen", "FreezeRequest", False),
    ):
        body = paths[path]["post"]["requestBody"]
        assert body["content"]["application/json"]["schema"]["$ref"].endswith(f"/{record}")
        assert body["required"] == is_required


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (Batch, {"id": "a", "episodes": [{"states": [None] * 999, "actions": [], "signals": {}}] * 999}),
        (Batch, {"id": "a", "episodes": [{"signals": {str(at): [None] for at in range(999)}}]}),
        (Batch, dict.fromkeys(map(str, range(9999)))),
        (Spec, {"allowed": dict.fromkeys(map(str, range(999))), "constraints": [None] * 999}),
    ],
)
def test_validation_stops_at_the_first_few_errors(record, fields):
    with pytest.raises(ValidationError) as refusal:
        record.model_validate(fields)
    assert refusal.value.error_count() < 200


def test_a_spec_is_judged_without_its_space_as_it_would_be_with_it():
    rng, verdicts = np.random.default_rng(0), set()

    def some(most):
        names = ["0", "1", "2", "3", "01", "-1", "٢", "x"]
        return rng.choice(names, rng.integers(most), p=[0.3, 0.3, 0.3, 0.02, 0.02, 0.02, 0.02, 0.02]).tolist()

    def built_pairs(spec):
        space = build_space(spec, *resolve_labels(spec, (), ()))
        return space.pairs if (space.has_actions | space.terminal).all() else None

    def counted_pairs(spec):
        return count_pairs(Problem(spec).spec, 3, 3)

    for _ in range(600):
        states, actions = (rng.choice([3, None]) or ["0", "1", "2"] for _ in range(2))
        changes = {"terminal": some(5), "allowed": {state: some(4) for state in some(4)}}
        spec, found = Spec.parse(costly.spec(states, actions, 1) | changes), []
        for pairs in (built_pairs, counted_pairs):
            try:
                found.append(pairs(spec))
            except InputError:
                found.append(None)
        assert found[0] == found[1], changes
        verdicts.add(found[0])
    assert verdicts >= {None, 1, 3, 9}
