"""What FastAPI cannot see: the bodies of requests, each algorithm's options, keys and errors."""

from itertools import chain
from typing import Any, Literal, Union

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import models_json_schema

from cmdpkit.algorithms import ALGORITHMS, variants
from cmdpkit.online.live_records import TrialBatch
from cmdpkit.results.http_records import ErrorDetails, JobRequest
from cmdpkit_app.api.access import COOKIE, needs_key
from cmdpkit_app.api.bodies import JsonBody
from cmdpkit_app.api.errors import MEDIA_TYPE
from cmdpkit_app.api.roles import roles_for
from cmdpkit_app.api.routes.in_use import TrialForm
from cmdpkit_app.api.routes.problems import InlineProblem, ProblemForm

Schema = dict[str, Any]

_ERRORS = {
    400: "The request is malformed, or its Host is not allowed.",
    401: "The key is missing, wrong or revoked.",
    403: "The key's role does not allow the call, or a cookie authorised a write from another origin.",
    404: "There is no such thing.",
    409: "The request does not fit the present state of what it names.",
    413: "The input is past a limit, which the reply names.",
    422: "The input cannot work. The reply says where and why.",
    429: "The queue is full. See `Retry-After`.",
    503: "The service cannot answer now. See `Retry-After`.",
    507: "A disk is full. The reply says which.",
}
_JSON_OR_FORM: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {
    "/v1/problems": (InlineProblem, ProblemForm),
    "/v1/jobs/{job_id}/trial/episodes": (TrialBatch, TrialForm),
}


def build_schema(app: FastAPI) -> Schema:
    if app.openapi_schema is not None:
        return app.openapi_schema
    schema = FastAPI.openapi(app)
    requests = {name: _job_request(name) for name in ALGORITHMS}
    bodies = _json_bodies(app)
    models: list[type[BaseModel]] = [
        *requests.values(),
        *bodies.values(),
        *chain(*_JSON_OR_FORM.values()),
        ErrorDetails,
    ]
    by_key, added = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    reference = {model: found for (model, _), found in by_key.items()}

    components = schema["components"]
    schemas = components["schemas"] = added["$defs"] | components["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas["JobRequest"] = {
        "oneOf": [reference[model] for model in requests.values()],
        "discriminator": {
            "propertyName": "algorithm",
            "mapping": {name: reference[model]["$ref"] for name, model in requests.items()},
        },
    }
    for path, record in bodies.items():
        schema["paths"][path]["post"]["requestBody"] = {
            "required": any(field.is_required() for field in record.model_fields.values()),
            "content": {"application/json": {"schema": reference[record]}},
        }
    for path, (inline, form) in _JSON_OR_FORM.items():
        schema["paths"][path]["post"]["requestBody"] = {
            "required": True,
            "content": {
                "application/json": {"schema": reference[inline]},
                "multipart/form-data": {"schema": reference[form]},
            },
        }
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer"},
        "session": {
            "type": "apiKey",
            "in": "cookie",
            "name": COOKIE,
            "description": "Its name ends in the port and the prefix, if the address has any.",
        },
    }
    error = {MEDIA_TYPE: {"schema": reference[ErrorDetails]}}
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            if needs_key(path):
                operation["security"] = [{"key": []}, {"session": []}]
                roles = f"Roles: {', '.join(roles_for(method.upper(), path))}."
                operation["description"] = f"{operation.get('description', '')}\n\n{roles}".lstrip()
            for status in _possible_errors(method, path):
                operation["responses"][str(status)] = {"description": _ERRORS[status], "content": error}
    return schema


def _json_bodies(app: FastAPI) -> dict[str, type[BaseModel]]:
    return {
        str(route.path): each.call.record
        for route in iter_route_contexts(app.routes)
        for each in getattr(getattr(route, "dependant", None), "dependencies", ())
        if isinstance(each.call, JsonBody)
    }


def _job_request(name: str) -> type[BaseModel]:
    options = [each.options for each in variants(name)]
    fields: dict[str, Any] = {
        "algorithm": Literal[name],
        "options": (Union[*options], Field(default_factory=options[0])),
    }
    return create_model(name.title().replace("-", "") + "Job", __base__=JobRequest, **fields)


def _possible_errors(method: str, path: str) -> list[int]:
    keyed, named = needs_key(path), "{" in path
    possible = {
        401: keyed,
        403: keyed,
        404: named,
        409: named,
        413: keyed,
        422: keyed,
        429: method == "post" and path.startswith(("/v1/jobs", "/v1/examples")),
        503: path != "/healthz",
        507: keyed,
    }
    return [status for status in _ERRORS if possible.get(status, True)]
