"""Schemathesis's hooks for test_schema.py. They get made-up calls past the door, and to things that exist."""

import collections
import json
import os

import schemathesis

GIVEN = json.loads(os.environ["SCHEMA_GIVEN"])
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
