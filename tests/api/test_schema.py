"""The OpenAPI schema is complete, and Schemathesis finds no 5xx and no reply outside it.

CMDPKIT_FUZZ_EXAMPLES sets how many requests it draws for each operation.
"""

import os

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from cmdpkit.algorithms import ALGORITHMS, variants
from tests.api import inputs
from tests.api.inputs import add_learner, log_rows, problem, upload

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


def test_each_algorithm_has_typed_and_described_options(service):
    schemas = service.http.get("/openapi.json").json()["components"]["schemas"]

    def follow(reference):
        return schemas[reference.rpartition("/")[2]]["properties"]

    requests = schemas["JobRequest"]["discriminator"]["mapping"]
    assert requests.keys() == ALGORITHMS.keys()
    for name, reference in requests.items():
        field = follow(reference)["options"]
        for member, algorithm in zip(field.get("anyOf", [field]), variants(name), strict=True):
            options = follow(member["$ref"])
            assert options.keys() == algorithm.options.model_fields.keys()
            assert all(option.get("description") for option in options.values()), name


def real_ids(service):
    """Things that exist, so that drawn requests get further than a 404."""
    ids = {
        "problem_id": service.add_problem(problem()),
        "dataset_id": upload(service, "datasets", log_rows(3))["id"],
        "policy_id": upload(service, "policies", inputs.ALWAYS_SLOW)["id"],
    }
    ids["job_id"] = service.run(algorithm="dpdl", problem_id=ids["problem_id"], dataset_id=ids["dataset_id"])[
        "id"
    ]
    return ids | add_learner(service)


@pytest.mark.timeout(1800)
def test_no_request_gets_a_server_error_or_a_reply_outside_the_schema(any_service):
    schema = schemathesis.openapi.from_dict(any_service.http.get("/openapi.json").json())
    ids = real_ids(any_service)
    headers = {"Authorization": f"Bearer {any_service.key}"}

    @hypothesis.settings(
        max_examples=int(os.environ.get("CMDPKIT_FUZZ_EXAMPLES", 6)),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.data())
    def fuzz(cases, data):
        case = data.draw(cases)
        # Hypothesis borrows this name from the source. With a drawn value, what is sent would not be HTTP.
        (case.headers or {}).pop("content-length", None)
        if data.draw(strategies.integers(0, 3)) < 3 and case.method != "DELETE":
            for part in (case.path_parameters, case.body):
                if isinstance(part, dict):
                    part.update({name: ids[name] for name in ids if part.get(name)})
        reply = case.call_and_validate(any_service.url, headers=headers, checks=CHECKS)
        if reply.status_code == 202:
            any_service.http.post(f"/v1/jobs/{reply.json()['id']}/cancel")

    for found in schema.get_all_operations():
        operation = found.ok()
        fuzz(strategies.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode))
