"""python -m anser_recipes RECIPE --data=PATH [--target=COLUMN] [--OPTION=VALUE...], or --catalog"""

import importlib
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from anser_recipes import catalog, parsing, source
from anser_recipes.errors import BadInput, listed, quoted
from anser_recipes.job import Job, log_parameter

# The libraries read these when they are imported.
LIBRARY_SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


def named_values(arguments: list[str]) -> dict[str, str]:
    if wrong := [it for it in arguments if not (it.startswith("--") and "=" in it)]:
        raise BadInput(f"write {quoted(wrong[0])} as --NAME=VALUE")
    return dict(it.removeprefix("--").split("=", 1) for it in arguments)


def train(name: str, given: dict[str, str]) -> None:
    if not (recipe := catalog.RECIPES.get(name)):
        raise BadInput(f"there is no recipe {quoted(name)}; the recipes are {listed(catalog.RECIPES)}")
    data, target = given.pop("data", ""), given.pop("target", "").strip()
    if not data:
        raise BadInput("name the data with --data=PATH")
    if not (output := os.environ.get("ANSER_OUTPUT")):
        raise BadInput("set ANSER_OUTPUT to the folder that is to hold the model")
    if os.environ.get("NNODES", "1") != "1" and not recipe.is_distributed:
        raise BadInput(f"the recipe {name} runs on one node")
    values = parsing.effective(recipe.options, given)
    options: object = parsing.parse(recipe.options, values)
    with TemporaryDirectory(prefix="anser-recipe-") as scratch:
        found = source.fetch(data, Path(scratch))
        every = {"recipe": name, "target": target, **values, "data_sha256": found.sha256()}
        parameters = {key: value for key, value in every.items() if value}
        for key, value in parameters.items():
            log_parameter(key, value)
        job = Job(found, target, parameters, Path(scratch), Path(output))
        job.output.mkdir(parents=True, exist_ok=True)
        importlib.import_module(f"anser_recipes.{recipe.module}").train(job, options)


def main(arguments: list[str]) -> int:
    if arguments == ["--catalog"]:
        print(catalog.as_json())
        return 0
    for name, value in LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        if not arguments:
            raise BadInput(f"usage: {__doc__}")
        train(arguments[0], named_values(arguments[1:]))
    except BadInput as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
