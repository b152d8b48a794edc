"""The OpenAPI document, made from the types of the endpoints."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, json
from starlette.responses import Response

from mtkit.server.endpoints import JSON, Api, Endpoint
from mtkit.version import __version__

Json = dict[str, Any]

REFERENCE = "#/components/schemas/"
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
FAILURES = (
    "400: the request is not valid. 403: the key, the host name or the calling site is refused. 404: not found. "
    "413: too large. 429: too busy; see Retry-After. 502: the model failed. 503: not ready, or stopping."
)


class Failure(Struct, omit_defaults=True):
    """LibreTranslate's routes give `error`, and DeepL's give `message`."""

    error: str = ""
    message: str = ""


def document(apis: Sequence[Api], *, needs_key: bool) -> Json:
    endpoints = [(api.name, endpoint) for api in apis for endpoint in api.endpoints]
    types = [
        Failure,
        *(one.parameters for _, one in endpoints),
        *(one.result for _, one in endpoints if _has_json(one)),
    ]
    references, schemas = json.schema_components(types, ref_template=REFERENCE + "{name}")
    reference_of = dict(zip(types, references, strict=True))
    paths: dict[str, Json] = {}
    for tag, endpoint in endpoints:
        failure = {"description": FAILURES, "content": {JSON: {"schema": reference_of[Failure]}}}
        operation = {
            "tags": [tag],
            "operationId": re.sub(r"\W+", "_", f"{endpoint.method.lower()} {endpoint.path}").strip("_"),
            "summary": inspect.getdoc(endpoint.handler),
            **_inputs(endpoint, resolved(reference_of[endpoint.parameters], schemas)),
            "responses": {str(endpoint.status): _output(endpoint, reference_of), "default": failure},
        }
        if needs_key and not endpoint.is_public:
            operation["security"] = [{"key": []}]
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "mtkit serve", "version": __version__},
        "tags": [{"name": api.name} for api in apis],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def resolved(schema: Json, schemas: Json) -> Json:
    return schemas[schema["$ref"].removeprefix(REFERENCE)] if "$ref" in schema else schema


def _has_json(endpoint: Endpoint) -> bool:
    return endpoint.result not in (None, Response)


def _inputs(endpoint: Endpoint, schema: Json) -> Json:
    properties, required = dict(schema["properties"]), schema.get("required", [])
    in_path = re.findall(r"\{(\w+)\}", endpoint.path)
    in_url = in_path if endpoint.method in ("POST", "PUT", "PATCH") else list(properties)
    inputs: Json = {
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in required,
                "schema": properties.pop(name),
            }
            for name in in_url
        ]
    }
    if properties:
        body = {"type": "object", "properties": properties, "required": [one for one in required if one in properties]}
        media_types = [MULTIPART] if endpoint.has_file else [JSON] if "dictionaries" in properties else [JSON, FORM]
        inputs["requestBody"] = {
            "required": bool(body["required"]),
            "content": {media_type: {"schema": body} for media_type in media_types},
        }
    return inputs


def _output(endpoint: Endpoint, reference_of: dict[Any, Json]) -> Json:
    if endpoint.result is None:
        return {"description": "Done."}
    schema = reference_of[endpoint.result] if _has_json(endpoint) else {"type": "string"}
    return {"description": "The result.", "content": {endpoint.media_type: {"schema": schema}}}
