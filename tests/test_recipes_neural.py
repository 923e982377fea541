"""What the text and image recipes refuse, and their checkpoints. test_recipes_jobs.py serves their models."""

import pytest

from support.recipes import Recipes, base_model, check_answers
from support.recipes_data import as_csv, remarks, write_digits

pytestmark = pytest.mark.training


@pytest.fixture
def recipes(tmp_path):
    return Recipes(tmp_path)


@pytest.mark.parametrize(
    ("recipe", "options", "cause"),
    [
        ("pair-matching", {}, "there is no column 'text_pair'; the columns are 'text', 'topic'"),
        ("text-classification", {"base_model": "."}, "cannot use the base model '.'"),
        ("text-classification", {"max_tokens": 513}, "max-tokens can be at most 512"),
        ("sequence-labelling", {}, "line 1 of data.csv, 'text,topic', is not a word, a space and a tag"),
        ("image-classification", {}, "give a folder that has a folder of images for each class"),
    ],
)
def test_what_does_not_suit_a_recipe_is_refused(recipes, recipe, options, cause):
    data, base = recipes.write("data.csv", as_csv(remarks())), {"base_model": base_model("text")}
    assert cause in recipes.refuse(recipe, data, target="topic", **base | options)


def test_a_broken_image_is_named(recipes):
    data = write_digits(recipes.folder / "digits")
    (data / "one/1.png").write_bytes((data / "one/1.png").read_bytes()[:100])
    options = {"base_model": base_model("images"), "image_size": 32}
    assert "cannot read one/1.png as JPEG or PNG" in recipes.refuse("image-classification", data, **options)


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(recipes):
    data = write_digits(recipes.folder / "digits")
    options = {"base_model": base_model("images"), "image_size": 32, "epochs": 2, "flip": "yes"}
    whole = recipes.train("image-classification", data, **options)
    (folder := recipes.folder / "checkpoint").mkdir()
    recipes.killed_at(1, "image-classification", data, {"ANSER_CHECKPOINT": folder}, **options)
    resumed = recipes.train("image-classification", data, {"ANSER_CHECKPOINT": folder}, **options)
    assert (whole.steps, resumed.steps) == ([1, 2], [2])
    check_answers(*([it["outputs"] for it in each.examples] for each in [resumed, whole]))
