"""The page for trying text and files, and the page that shows the OpenAPI document. Neither uses outside assets."""

from collections.abc import Iterator
from importlib.resources import files
from json import dumps

from mtkit.display.page import element, note, table
from mtkit.server.openapi import FAILURES, Json, resolved

_ASSETS = {
    "/": ("index.html", "text/html"),
    "/static/page.js": ("page.js", "text/javascript"),
    "/static/page.css": ("page.css", "text/css"),
    "/static/icon.svg": ("icon.svg", "image/svg+xml"),
}


def fixed_pages(openapi: Json) -> dict[str, tuple[str, str]]:
    """The content and the media type, by path."""
    pages = {path: (_asset(name), media_type) for path, (name, media_type) in _ASSETS.items()}
    reference = _asset("docs.html").replace("<!-- operations -->", "\n".join(_operations(openapi)))
    return pages | {"/docs": (reference, "text/html"), "/openapi.json": (dumps(openapi), "application/json")}


def _asset(name: str) -> str:
    return files("mtkit.server").joinpath("static", name).read_text(encoding="utf-8")


def _operations(openapi: Json) -> Iterator[str]:
    schemas = openapi["components"]["schemas"]
    yield note(f"Failures have these statuses. {FAILURES}")
    for tag in openapi["tags"]:
        yield element("h2", tag["name"])
        for path, methods in openapi["paths"].items():
            for method, operation in methods.items():
                if tag["name"] in operation["tags"]:
                    heading = element("code", f"{method.upper()} {path}") + " " + element("span", operation["summary"])
                    yield f"<details><summary>{heading}</summary>{''.join(_details(operation, schemas))}</details>"


def _details(operation: Json, schemas: Json) -> Iterator[str]:
    fields = [(one["name"], one["required"], one["schema"]) for one in operation["parameters"]]
    if bodies := operation.get("requestBody", {}).get("content"):
        body = next(iter(bodies.values()))["schema"]
        fields += [(name, name in body["required"], schema) for name, schema in body["properties"].items()]
        yield note(f"The body is {' or '.join(bodies)}.")
    if "security" in operation:
        yield note("It needs an API key.")
    if fields:
        rows = [
            (
                name,
                _shape(schema, schemas),
                "required" if required else dumps(schema["default"]),
                schema.get("description", ""),
            )
            for name, required, schema in fields
        ]
        yield table(["parameter", "type", "default", "meaning"], rows)
    status, response = next(iter(operation["responses"].items()))
    results = [f"{kind}: {_shape(content['schema'], schemas)}" for kind, content in response.get("content", {}).items()]
    yield element("pre", " ".join([status, *results]))


def _shape(schema: Json, schemas: Json) -> str:
    """A schema in one line, such as `[{code: string}]`."""
    schema = resolved(schema, schemas)
    if "enum" in schema:
        return " | ".join(map(dumps, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(_shape(option, schemas) for option in schema["anyOf"])
    if "properties" in schema:
        return "{" + ", ".join(f"{name}: {_shape(one, schemas)}" for name, one in schema["properties"].items()) + "}"
    return f"[{_shape(schema['items'], schemas)}]" if "items" in schema else str(schema.get("format", schema["type"]))
