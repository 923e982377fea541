"""What the recipes' package does before it needs any library."""

import subprocess
import sys

import pytest

from support.recipes import PACKAGE, Recipes


def test_the_catalog_is_current():
    command = [sys.executable, "-m", "anser_recipes", "--catalog"]
    printed = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=True).stdout
    assert (PACKAGE / "catalog.json").read_text() == printed, "write what --catalog prints to catalog.json"


@pytest.mark.parametrize(
    ("recipe", "options", "cause"),
    [
        ("forest", {}, "the recipes are 'xgboost', 'logistic-regression'"),
        ("xgboost", {"depth": 3}, "there is no option 'depth'; the options are 'task', 'rounds'"),
        ("xgboost", {"rounds": 0}, "rounds must be a whole number from 1 to 10000, not '0'"),
        ("xgboost", {"holdout": "nan"}, "holdout must be a number from 0.001 to 0.5"),
        ("xgboost", {"task": "ranking"}, "task must be one of 'classification', 'regression'"),
        ("xgboost", {}, "there is no file or folder absent.csv"),
        ("xgboost-lr", {"variables": {"NNODES": 2}}, "runs on one node"),
    ],
)
def test_a_wrong_command_is_refused_with_its_cause(tmp_path, recipe, options, cause):
    assert cause in Recipes(tmp_path, sys.executable).refuse(recipe, "absent.csv", target="y", **options)
