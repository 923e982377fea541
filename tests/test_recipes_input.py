"""Every form of a table trains the same model as the clean file, or is refused with the cause."""

import gzip

import pytest

from support.recipes import Recipes, with_libraries
from support.recipes_data import as_csv, customers
from support.services import S3

pytestmark = pytest.mark.training
RECIPE, OPTIONS = "logistic-regression", {"target": "churn", "ignore": "id"}
ROWS = customers(200)
HEADER, *BODY = ROWS
CLEAN = as_csv(ROWS)


def with_spend(write):
    return [HEADER, *([*row[:2], write(row[2]), *row[3:]] for row in BODY)]


def with_cell(row, column, value):
    """The row's number is a spreadsheet's."""
    rows = [list(it) for it in ROWS]
    rows[row - 1][HEADER.index(column)] = value
    return as_csv(rows)


COMMAS = with_spend(lambda it: str(it).replace(".", ","))
TITLE, BLANK = ["Churn by customer, 2024", *[""] * 5], [""] * 6
SAME = {
    "as a spreadsheet saves it": (
        "\ufeff"
        + as_csv(
            [TITLE, BLANK, *COMMAS[:9], BLANK, *COMMAS[9:], BLANK], delimiter=";", lineterminator="\r\n"
        ),
        {},
    ),
    "a byte-order mark before the header": ("\ufeff" + CLEAN, {}),
    "a bare title and empty lines": (f"Customers\n\n{as_csv(ROWS[:9])}\n  \n{as_csv(ROWS[9:])}\n\n", {}),
    "a title that names the target": (f"Report,churn\n{CLEAN}", {"skip_rows": 1}),
    "a note below": (f"{CLEAN}\nSource: our own books\n", {}),
    "tabs": (as_csv(ROWS, delimiter="\t"), {}),
    "semicolons and decimal points": (as_csv(ROWS, delimiter=";"), {}),
    "quoted decimal commas": (as_csv(COMMAS, quoting=1), {}),
    "other case in the target's name": (CLEAN.replace("churn", "CHURN"), {}),
    "spaces around cells": (as_csv([f" {it} " for it in row] for row in ROWS), {}),
    "an unnamed last column": (CLEAN.replace("\n", ",\n"), {}),
    "words for missing numbers": (as_csv([row[0], row[1] or "#N/A", *row[2:]] for row in ROWS), {}),
    "UTF-16, declared": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "Windows-1252, declared": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
}
REFUSED = {
    "no such target": (
        CLEAN,
        {"target": "left"},
        "the columns are 'id', 'age', 'spend', 'city', 'plan', 'churn'",
    ),
    "no such target, under a title": (
        f"Customers\n{CLEAN}",
        {"target": "left"},
        "the columns are 'id', 'age'",
    ),
    "no such column": (CLEAN, {"crosses": "city:tier"}, "there is no column 'tier'"),
    "UTF-16": (CLEAN.encode("utf-16"), {}, "set the option encoding"),
    "Windows-1252": (CLEAN.encode("cp1252"), {}, "set the option encoding"),
    "thousands separators": (as_csv(with_spend(lambda it: f"{it:,.2f}")), {}, "thousands separators"),
    "thousands, or decimals": (as_csv(with_spend(lambda it: f"{it:,.0f}")), {}, "',' may separate thousands"),
    "currency": (as_csv(with_spend(lambda it: f"{it} €")), {}, "without units"),
    "a word among numbers": (
        with_cell(31, "age", "old"),
        {},
        "row 31 of data.csv has 'old' in the column 'age'",
    ),
    "a huge number": (with_cell(5, "spend", "1e99"), {}, "row 5 of data.csv has '1e99'"),
    "a class in two spellings": (with_cell(5, "churn", "Yes"), {}, "'Yes', 'yes'"),
    "a row with too many cells": (f"{CLEAN}a,1,2,b,c,yes,more\n", {}, "Expected 6 columns, got 7"),
    "an open quote before a row": (f'{CLEAN}"c,1,2,a,b,no\nd,1,2,a,b,no\n', {}, "Expected 6 columns"),
    "an open quote in the last cell": (f'{CLEAN}c,1,2,a,b,"no\nd,1,2,a,b,no\n', {}, "never closes"),
    "two columns of one name": (CLEAN.replace("plan", "city"), {}, "several columns are named 'city'"),
    "a column named as an output": (CLEAN.replace("plan", "label"), {}, "'label' has the name of an output"),
    "one class": (CLEAN.replace(",yes", ",no"), {}, "at least two classes"),
    "a header alone": (as_csv([HEADER]), {}, "no row has a value in the column 'churn'"),
    "one row": (as_csv(ROWS[:2]), {}, "too few rows"),
    "nothing": ("", {}, "data.csv is empty"),
    "not Parquet": (CLEAN, {"format": "parquet"}, "cannot read data.csv"),
    "not libsvm": (
        "1 2:3\n\n0 1:1\n1 2=3\n0 1:1\n",
        {"format": "libsvm", "ignore": ""},
        "line 4 of data.csv",
    ),
}


@pytest.fixture
def recipes(tmp_path):
    return Recipes(tmp_path)


@pytest.fixture(scope="module")
def clean_model(tmp_path_factory):
    recipes = Recipes(tmp_path_factory.mktemp("clean"))
    return recipes.train(RECIPE, recipes.write("data.csv", CLEAN), **OPTIONS).model


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_it_trains_the_same_model(recipes, clean_model, content, options):
    assert recipes.train(RECIPE, recipes.write("data.csv", content), **OPTIONS | options).model == clean_model


@pytest.mark.parametrize(("content", "options", "cause"), REFUSED.values(), ids=REFUSED)
def test_it_is_refused_with_the_cause(recipes, content, options, cause):
    assert cause in recipes.refuse(RECIPE, recipes.write("data.csv", content), **OPTIONS | options)


def test_a_category_in_two_spellings_gets_a_warning(recipes):
    trained = recipes.train(RECIPE, recipes.write("data.csv", with_cell(2, "city", "oslo")), **OPTIONS)
    assert "the column 'city' has 'Oslo', 'oslo', which count as two categories" in trained.log


def test_the_option_decimal_settles_a_doubt(recipes):
    rows = [["dose", "y"], *([f"{1 + it % 2},{it:03}", it % 2] for it in range(100))]
    data = recipes.write("data.csv", as_csv(rows, delimiter=";"))
    assert "row 2 of data.csv has '1,000'" in recipes.refuse(RECIPE, data, target="y")
    assert recipes.train(RECIPE, data, target="y", decimal="comma").examples[0]["inputs"] == {"dose": 1.002}


def test_parquet_trains_the_same_model(recipes, clean_model):
    script = "import sys; from pyarrow import csv, parquet\n"
    script += "parquet.write_table(csv.read_csv(sys.argv[1]), sys.argv[2])"
    with_libraries(script, recipes.write("data.csv", CLEAN), data := recipes.folder / "data.parquet")
    assert recipes.train(RECIPE, data, **OPTIONS).model == clean_model


def test_a_folder_of_compressed_parts_is_one_table(recipes):
    for number, part in enumerate([BODY[:70], BODY[70:]]):
        recipes.write(f"parts/{number}.csv.gz", gzip.compress(as_csv([HEADER, *part]).encode()))
    recipes.write("parts/_SUCCESS", "")
    whole = recipes.train(RECIPE, recipes.write("data.csv", CLEAN), **OPTIONS)
    assert recipes.train(RECIPE, "parts", **OPTIONS).metrics == pytest.approx(whole.metrics, abs=1e-5)


def test_data_comes_from_s3(recipes, clean_model):
    with S3() as s3:
        assert s3.call("PUT", "/anser/tables/churn.csv", body=CLEAN.encode()).status == 200
        variables = {
            "AWS_ENDPOINT_URL": s3.settings["s3_endpoint"],
            "AWS_ACCESS_KEY_ID": s3.access_key,
            "AWS_SECRET_ACCESS_KEY": s3.password,
        }
        for url in ["s3://anser/tables/churn.csv", "s3://anser/tables/"]:
            assert recipes.train(RECIPE, url, variables, **OPTIONS).model == clean_model
        assert "there is no object" in recipes.refuse(RECIPE, "s3://anser/absent.csv", variables, **OPTIONS)
        wrong = variables | {"AWS_SECRET_ACCESS_KEY": "wrong"}
        assert "ACCESS_DENIED" in recipes.refuse(RECIPE, "s3://anser/tables/churn.csv", wrong, **OPTIONS)
