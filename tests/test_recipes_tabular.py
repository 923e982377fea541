"""The tabular recipes against the libraries used directly, and their models on an endpoint."""

import hashlib
import math

import numpy as np
import pytest
import xgboost
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from support.api import HOST
from support.recipes import Recipes, check_answers, check_endpoint, finished, is_held_out, predict
from support.recipes_data import as_csv, as_libsvm, customers, matches, numbers_as_csv
from support.services import free_port

pytestmark = pytest.mark.training
TABULAR = ["xgboost", "logistic-regression", "factorisation-machine", "xgboost-lr"]
A_POINT = 0.01


@pytest.fixture
def recipes(tmp_path):
    return Recipes(tmp_path)


def four_digits(**options):
    return datasets.load_digits(n_class=4, **options)


def boosted(kind, rounds=100, max_depth=6):
    settings = {"objective": kind, "max_depth": max_depth, "nthread": 1}

    def fit(features, target):
        classes = {"num_class": int(target.max()) + 1} if kind.startswith("multi") else {}
        return xgboost.train(settings | classes, xgboost.DMatrix(features, target), rounds)

    return fit


def directly(recipe, features, target, unseen):
    """The probabilities that the usual library gives for the unseen rows."""
    kind = "binary:logistic" if target.max() == 1 else "multi:softprob"
    if recipe == "xgboost":
        found = boosted(kind)(features, target).predict(xgboost.DMatrix(unseen))
        return found if found.ndim == 2 else np.column_stack([1 - found, found])
    first, penalty = StandardScaler(), 1
    if recipe == "xgboost-lr":
        trees, first, penalty = (
            boosted(kind, 50, 4)(features, target),
            OneHotEncoder(handle_unknown="ignore"),
            10,
        )
        features, unseen = (trees.predict(xgboost.DMatrix(it), pred_leaf=True) for it in [features, unseen])
    model = make_pipeline(first, LogisticRegression(C=1 / penalty, tol=1e-6, max_iter=500))
    return model.fit(features, target).predict_proba(unseen)


def serve(tenant, trained):
    tenant.deploy_batched("model", trained.model)
    check_endpoint(tenant, "model", trained.examples)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, four_digits])
@pytest.mark.parametrize("recipe", TABULAR)
def test_a_classifier_is_within_a_point_of_the_library(recipes, tenant, recipe, load):
    features, target = load(return_X_y=True)
    trained = recipes.train(recipe, recipes.write("data.csv", numbers_as_csv(features, target)), target="y")
    held = is_held_out(len(target))
    theirs = directly(recipe, features[~held], target[~held], features[held])
    assert trained.report["held_out_rows"] == held.sum()
    assert trained.metrics["accuracy"] >= np.mean(theirs.argmax(1) == target[held]) - A_POINT
    # The libraries have no factorisation machine, so that one is only held to logistic regression's accuracy.
    if recipe != "factorisation-machine":
        assert trained.metrics["log_loss"] == pytest.approx(log_loss(target[held], theirs), abs=0.002)
    serve(tenant, trained)


@pytest.mark.parametrize("recipe", ["xgboost", "factorisation-machine"])
def test_a_target_of_many_numbers_means_regression(recipes, tenant, recipe):
    features, target = datasets.load_diabetes(return_X_y=True, scaled=False)
    trained = recipes.train(recipe, recipes.write("data.csv", numbers_as_csv(features, target)), target="y")
    held = is_held_out(len(target))
    if recipe == "xgboost":
        theirs = boosted("reg:squarederror")(features[~held], target[~held]).predict(
            xgboost.DMatrix(features[held])
        )
        assert trained.metrics["r2"] == pytest.approx(r2_score(target[held], theirs), abs=A_POINT)
    else:
        linear = LinearRegression().fit(features[~held], target[~held]).score(features[held], target[held])
        assert trained.metrics["r2"] > linear - 0.1
    serve(tenant, trained)


@pytest.mark.parametrize("recipe", TABULAR)
def test_the_endpoint_takes_raw_columns(recipes, tenant, recipe):
    data = recipes.write("data.csv", as_csv(customers()))
    engineering = {"bucketed": "spend", "hashed": "city", "crosses": "age:plan,city:plan:spend"}
    trained = recipes.train(recipe, data, target="churn", ignore="id", hash_buckets=512, **engineering)
    assert trained.metrics["auc"] > 0.9
    rows = [it["inputs"] for it in trained.examples]
    assert any(it["age"] is None for it in rows) and any(it["plan"] == "" for it in rows)
    serve(tenant, trained)

    strangers = [rows[0] | {"plan": it} for it in ["gold", "platinum"]] + [rows[0] | {"city": "Atlantis"}]
    gold, platinum, atlantis = predict(tenant, "model", strangers)
    assert gold == platinum and sum(atlantis["probabilities"]) == pytest.approx(1)

    kinds = {"age": "FP64", "spend": "FP64", "city": "BYTES", "plan": "BYTES"}
    columns = {name: [math.nan if it[name] is None else it[name] for it in rows] for name in kinds}
    inputs = [{"name": it, "datatype": kinds[it], "shape": [len(rows)], "data": columns[it]} for it in kinds]
    labels, probabilities = tenant.infer("model", {"inputs": inputs}).expect()["outputs"]
    assert labels["data"] == [it["outputs"]["label"] for it in trained.examples]
    assert probabilities["shape"] == [len(rows), 2]


def test_an_unseen_category_has_no_weight(recipes, tenant):
    rows = [["colour", "y"], *[["red", 1], ["blue", 0]] * 100]
    trained = recipes.train("logistic-regression", recipes.write("data.csv", as_csv(rows)), target="y")
    serve(tenant, trained)
    found = predict(tenant, "model", [{"colour": it} for it in ["blue", "green", "red"]])
    assert [it["probabilities"][1] for it in found] == pytest.approx([0, 0.5, 1], abs=0.06)


def test_interactions_need_a_cross_or_a_factorisation_machine(recipes):
    data = recipes.write("data.csv", as_csv(matches()))
    assert recipes.train("logistic-regression", data, target="likes").metrics["accuracy"] < 0.6
    assert (
        recipes.train("logistic-regression", data, target="likes", crosses="user:item").metrics["accuracy"]
        > 0.99
    )
    assert recipes.train("factorisation-machine", data, target="likes").metrics["accuracy"] > 0.99


def test_a_large_file_that_is_sorted_by_its_target_trains_as_well(recipes):
    """It spans several of the reader's blocks, and of the chunks that training streams."""
    draw = np.random.default_rng(1)
    target = np.arange(400_000) >= 200_000
    features = (draw.normal(size=(len(target), 2)) + target[:, None]).round(4)
    data, held = recipes.write("data.csv", numbers_as_csv(features, target)), is_held_out(len(target))
    best = LogisticRegression().fit(features[~held], target[~held]).score(features[held], target[held])
    for recipe, options in [
        ("logistic-regression", {}),
        ("factorisation-machine", {"epochs": 1, "batch_size": 256}),
    ]:
        trained = recipes.train(recipe, data, target="y", **options)
        assert trained.report["held_out_rows"] == held.sum()
        assert trained.metrics["accuracy"] == pytest.approx(best, abs=A_POINT)


@pytest.mark.parametrize("recipe", TABULAR)
def test_a_libsvm_model_takes_padded_indices_and_values(recipes, tenant, recipe):
    features, target = four_digits(return_X_y=True)
    # A middle pixel goes first, as padding has the index 0 and must not hide it.
    data = recipes.write("data.libsvm", as_libsvm(np.roll(features, -36, axis=1) / 16, target - 1))
    trained = recipes.train(recipe, data)
    assert trained.report["labels"] == ["-1", "0", "1", "2"] and trained.metrics["accuracy"] > 0.95
    serve(tenant, trained)
    row, outputs = trained.examples[0].values()
    unknown = {"indices": [*row["indices"], 10**9, -1], "values": [*row["values"], 5, 5]}
    check_answers(predict(tenant, "model", [unknown]), [outputs])


def test_it_prints_its_parameters_a_curve_and_the_metrics(recipes):
    data = recipes.write("data.csv", as_csv(customers()))
    trained = recipes.train("xgboost", data, target="churn", rounds=3)
    wanted = {"rounds=3", "max-depth=6", f"data_sha256={hashlib.sha256(data.read_bytes()).hexdigest()}"}
    assert wanted <= set(trained.lines("parameter")) and trained.steps == [1, 2, 3]
    last = dict(it.split("=") for it in trained.lines("metric")[-1].split())
    assert {name: float(it) for name, it in last.items()} == pytest.approx(trained.metrics)


def test_training_that_diverges_writes_no_model(recipes):
    data = recipes.write("data.libsvm", "1 1:1e29 2:1e29\n0 1:1e28 2:-1e29\n" * 30)
    assert "training diverged" in recipes.refuse("factorisation-machine", data)


def test_two_nodes_match_one(recipes):
    data = recipes.write("data.csv", numbers_as_csv(*datasets.load_breast_cancer(return_X_y=True)))
    port = free_port()

    def node(rank):
        variables = {"NNODES": 2, "NODE_RANK": rank, "DMLC_NUM_WORKER": 2, "DMLC_TASK_ID": rank}
        variables |= {"DMLC_TRACKER_URI": HOST, "DMLC_TRACKER_PORT": port}
        return recipes.started("xgboost", data, variables, target="y")

    with node(1) as second:
        # It then waits for a tracker that is not there yet.
        alone = recipes.train("xgboost", data, target="y")
        with node(0) as first:
            together, silent = finished(first), finished(second)
    assert together.metrics == pytest.approx(alone.metrics, abs=1e-6) and not silent.lines("metric")
    check_answers(*([it["outputs"] for it in each.examples] for each in [together, alone]), 1e-6)


@pytest.mark.parametrize("recipe", ["xgboost", "factorisation-machine", "logistic-regression"])
def test_a_killed_run_resumes_from_its_checkpoint(recipes, recipe):
    data = recipes.write("data.csv", numbers_as_csv(*four_digits(return_X_y=True)))
    whole = recipes.train(recipe, data, target="y")
    (folder := recipes.folder / "checkpoint").mkdir()
    run = {"variables": {"ANSER_CHECKPOINT": folder}, "target": "y"}
    recipes.killed_at(2, recipe, data, **run)
    resumed = recipes.train(recipe, data, **run)
    assert 1 not in resumed.steps and resumed.metrics == pytest.approx(whole.metrics, abs=0.003)
    assert recipes.train(recipe, data, **run, seed=1).steps[0] == 1
