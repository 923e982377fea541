"""Has openapi-python-client parse the OpenAPI document, and fails if it passes over any of it."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openapi_python_client.config import Config, ConfigFile, MetaType
from openapi_python_client.parser import GeneratorData
from openapi_python_client.parser.errors import GeneratorError

Json = dict[str, Any]
BYTES = {"schema": {"type": "string", "format": "binary"}}


def parse(document: Json) -> GeneratorData:
    schemas = document["components"]["schemas"]
    for name, schema in schemas.items():
        schemas[name] = merge_variants(schema)
    for schema in list(schemas.values()):
        for field in schema.get("properties", {}).values():
            # A default is the server's to apply.
            field.pop("default", None)
    for name, schema in schemas.items():
        if name.startswith("List_") and name.removeprefix("List_") in schemas:
            # The document spells out a page's items, which would give each a second class.
            items = {"$ref": f"#/components/schemas/{name.removeprefix('List_')}"}
            schema["properties"]["items"]["items"] = items

    # To the parser, all that is neither JSON nor a form is bytes.
    overrides = {}
    for content_type, content in contents(document):
        if not content_type.endswith(("json", "form-data")):
            overrides[content_type] = "application/octet-stream"
            content.update(BYTES)

    settings = ConfigFile(literal_enums=True, content_type_overrides=overrides)
    config = Config.from_sources(settings, MetaType.NONE, Path(), "utf-8", overwrite=False, output_path=None)
    parsed = GeneratorData.from_dict(document, config=config)
    if isinstance(parsed, GeneratorError):
        sys.exit(f"{parsed.header}: {parsed.detail}")
    collections = parsed.endpoint_collections_by_tag.values()
    if errors := parsed.errors + [error for it in collections for error in it.parse_errors]:
        sys.exit("\n".join(f"skipped: {error.header}: {error.detail}" for error in errors))
    expected = {operation["operationId"] for operation in all_operations(document)}
    if missing := expected - {endpoint.name for it in collections for endpoint in it.endpoints}:
        sys.exit(f"skipped: {', '.join(sorted(missing))}")
    return parsed


def all_operations(document: Json) -> Iterator[Json]:
    for path in document["paths"].values():
        yield from path.values()


def contents(document: Json) -> Iterator[tuple[str, Json]]:
    for operation in all_operations(document):
        for message in [operation.get("requestBody", {}), *operation["responses"].values()]:
            yield from message.get("content", {}).items()


def merge_variants(schema: Json) -> Json:
    """Makes one object of a choice of objects, so that a variant from a later server still fits."""
    variants = schema.get("oneOf", [])
    if not variants or not all("properties" in variant for variant in variants):
        return schema
    properties: dict[str, Json] = {}
    for name, field in (item for variant in variants for item in variant["properties"].items()):
        known = properties.setdefault(name, field)
        if "enum" in known:
            known["enum"] = list(dict.fromkeys(known["enum"] + field["enum"]))
        elif known | {"description": ""} != field | {"description": ""}:
            sys.exit(f"skipped: the variants of an object give '{name}' different types")
    required = [name for name in properties if all(name in it.get("required", []) for it in variants)]
    merged = {"type": "object", "properties": properties, "required": required}
    return merged | {"description": schema.get("description")}
