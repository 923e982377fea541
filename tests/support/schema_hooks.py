"""Schemathesis's hooks for test_schema.py. They get made-up calls past the door, and to things that exist."""

import collections
import json
from pathlib import Path

import schemathesis

FILE = Path("given.json")
GIVEN = json.loads(FILE.read_text())
schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
calls = collections.Counter()


@schemathesis.hook
def before_call(_context, case, _arguments):
    operation = case.operation.definition.raw
    if schemes := [scheme for choice in operation.get("security", []) for scheme in choice]:
        case.headers["Authorization"] = f"Bearer {GIVEN['keys'][schemes[0]]}"
    calls[case.operation.label] += 1
    if calls[case.operation.label] % 3:
        case.path_parameters |= {
            name: it for name, it in GIVEN["path"].items() if name in case.path_parameters
        }


@schemathesis.hook
def after_call(_context, case, response):
    if response.status_code < 300:
        with open("succeeded", "a") as file:
            print(case.operation.label, file=file)
        if case.operation.label == "POST /api/v1/operator/keys":
            GIVEN["keys"]["operator"] = response.json()["api_key"]
            FILE.write_text(json.dumps(GIVEN))
