"""scikit-learn's default ONNX exports and XGBoost's own files give their libraries' answers."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from support import models, rpc
from support.tensors import answer, outputs, request, tensor

RANDOM = np.random.default_rng(0)
TRAINING, ROWS = (RANDOM.normal(size=(count, 4)).astype(np.float32) for count in [200, 12])
KINDS = TRAINING[:, :3].argmax(axis=1)
# As text, the integers sort in another order. ZipMap's keys are not indices.
LABELS = {"integers": [10, -3, 9], "strings": ["swan", "gęś", "Duck"], "binary": [0, 1, 1]}
CLASSIFIERS = {
    "pipeline": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": lambda: RandomForestClassifier(5, max_depth=4, random_state=0),
}


def rows_for(name, rows, **fields):
    return {"inputs": [tensor(rows, name=name)], **fields}


def exported(estimator, targets):
    return to_onnx(estimator.fit(TRAINING, targets), TRAINING[:1]).SerializeToString()


def assert_close(found, expected):
    assert np.shape(found) == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_case_11_a_default_export_gives_a_row_of_probabilities_in_class_order(tenant, kind, labels):
    classifier = CLASSIFIERS[kind]()
    model = exported(classifier, np.array(LABELS[labels])[KINDS])
    assert b"ZipMap" in model

    signature = tenant.deploy_batched("m", model)["signature"]
    found = outputs(tenant.infer("m", rows_for("X", ROWS)))

    assert signature["outputs"] == [
        {"name": "output_label", "datatype": "BYTES" if labels == "strings" else "INT64", "shape": [-1]},
        {"name": "output_probability", "datatype": "FP32", "shape": [-1, len(classifier.classes_)]},
    ]
    assert found["output_label"].tolist() == classifier.predict(ROWS).tolist()
    assert_close(found["output_probability"], classifier.predict_proba(ROWS))


@pytest.mark.parametrize("labels", ["integers", "strings"])
def test_a_classifiers_own_classes_label_its_classification(tenant, labels):
    classifier = CLASSIFIERS["pipeline"]()
    tenant.deploy_batched("m", exported(classifier, np.array(LABELS[labels])[KINDS]))
    best = [{"name": "output_probability", "parameters": {"classification": 1}}]

    found = outputs(tenant.infer("m", rows_for("X", ROWS, outputs=best)))["output_probability"]

    indices = classifier.predict_proba(ROWS).argmax(axis=1)
    assert [entry.split(":")[1:] for (entry,) in found] == [
        [str(n), str(classifier.classes_[n])] for n in indices
    ]


def test_a_classifier_shares_batches_and_answers_tf_serving_in_rows(tenant):
    classifier = CLASSIFIERS["forest"]()
    tenant.deploy_batched("m", exported(classifier, np.array(LABELS["strings"])[KINDS]))

    replies = tenant.infer_together(
        "m", [{"instances": [row]} for row in ROWS.tolist()], "/v1/models/m:predict"
    )

    found = [row for reply in replies for row in reply.expect()["predictions"]]
    assert [row["output_label"] for row in found] == classifier.predict(ROWS).tolist()
    assert_close([row["output_probability"] for row in found], classifier.predict_proba(ROWS))
    assert tenant.metrics("m")["largest_run_rows"] > 1


def test_a_regressor_keeps_its_outputs_name(tenant):
    regressor = LinearRegression()
    tenant.deploy("m", exported(regressor, TRAINING @ [1, 2, 3, 4]))

    assert_close(
        outputs(tenant.infer("m", rows_for("X", ROWS)))["variable"], regressor.predict(ROWS)[:, None]
    )


def with_gaps(rows):
    return np.where(np.random.default_rng(1).random(rows.shape) < 0.25, np.nan, rows)


GAPPY = with_gaps(ROWS)
# Parameters, and what to learn.
BOOSTERS = {
    "regression": ({"objective": "reg:squarederror"}, TRAINING[:, 0]),
    "two targets": ({"objective": "reg:squarederror"}, TRAINING[:, :2]),
    "binary": ({"objective": "binary:logistic"}, KINDS == 0),
    "probabilities": ({"objective": "multi:softprob", "num_class": 3}, KINDS),
    "classes": ({"objective": "multi:softmax", "num_class": 3}, KINDS),
    "dart": ({"booster": "dart", "rate_drop": 0.5}, TRAINING[:, 0]),
    "linear": ({"booster": "gblinear"}, TRAINING[:, 0]),
}


def trained(kind, **options):
    parameters, targets = BOOSTERS[kind]
    data = xgboost.DMatrix(with_gaps(TRAINING), targets, nthread=1, **options)
    return xgboost.train(parameters | {"nthread": 1}, data, 5)


def files_of(booster, form="json"):
    return {f"model.{form}": bytes(booster.save_raw(form))}


def check_booster(tenant, name, booster):
    found = outputs(tenant.infer(name, rows_for("input", GAPPY)))["output"]
    assert_close(found, booster.predict(xgboost.DMatrix(GAPPY, nthread=1), validate_features=False))


def test_runtime_prints_where_xgboosts_library_is(cli):
    folder = Path(cli.ok("runtime", "--xgboost").strip())

    assert list(folder.rglob("libxgboost.so"))


@pytest.mark.parametrize("form", ["json", "ubj"])
@pytest.mark.parametrize("kind", BOOSTERS)
def test_a_booster_answers_as_predict_does_with_nan_as_missing(tenant, kind, form):
    booster = trained(kind)

    signature = tenant.deploy_batched("m", files_of(booster, form))["signature"]

    check_booster(tenant, "m", booster)
    width = booster.predict(xgboost.DMatrix(ROWS)).shape[1:]
    assert signature == {
        "inputs": [{"name": "input", "datatype": "FP32", "shape": [-1, 4]}],
        "outputs": [{"name": "output", "datatype": "FP32", "shape": [-1, *width]}],
        "open_inputs": False,
        "open_outputs": False,
    }


@pytest.mark.parametrize("given", ["churn.json", "churn.ubj"])
def test_the_cli_deploys_a_booster_that_was_trained_on_named_features(cli, tenant, given):
    booster = trained("binary", feature_names=["age", "visits", "spend", "tenure"])
    booster.save_model(cli.folder / given)

    cli.acting_as(tenant).ok("deploy", given)

    check_booster(tenant, "churn", booster)


def test_a_booster_shares_batches_and_a_bill_across_protocols(tenant):
    booster = trained("probabilities")
    tenant.deploy_batched("m", files_of(booster))
    expected = booster.predict(xgboost.DMatrix(GAPPY))

    replies = tenant.infer_together("m", [rows_for("input", [row]) for row in GAPPY])

    assert_close(np.concatenate([outputs(reply)["output"] for reply in replies]), expected)
    assert tenant.metrics("m")["largest_run_rows"] > 1
    assert_close(tenant.predict("m", {"instances": GAPPY.tolist()}).expect()["predictions"], expected)
    with rpc.Rpc(tenant) as caller:
        assert_close(rpc.outputs(caller.infer(rpc.request("m", GAPPY, name="input")))["output"], expected)
    assert tenant.bill() == {"requests": len(GAPPY) + 2}


def test_a_booster_answers_no_rows_with_no_rows_and_refuses_a_wrong_width(tenant):
    tenant.deploy("m", files_of(trained("probabilities")))

    assert outputs(tenant.infer("m", rows_for("input", ROWS[:0])))["output"].shape == (0, 3)
    assert "[-1, 4]" in tenant.infer("m", rows_for("input", ROWS[:, :3])).error(400)


def test_boosters_and_onnx_models_serve_side_by_side_and_come_back_after_a_crash(tenant):
    booster = trained("binary")
    tenant.deploy("double", models.scale(2))
    tenant.deploy("m", files_of(booster))
    check_booster(tenant, "m", booster)

    os.kill(tenant.worker, signal.SIGKILL)

    check_booster(tenant, "m", booster)
    assert answer(tenant.infer("double", request([[1, 2]]))) == [[2, 4]]


def stray_branches():
    """Well-formed, but its first split leads far outside the tree."""
    model = json.loads(trained("binary").save_raw("json"))
    tree = model["learner"]["gradient_booster"]["model"]["trees"][0]
    tree["left_children"][0], tree["right_children"][0] = 2**30, 2**30 + 1
    return {"model.json": json.dumps(model).encode()}


BROKEN = {
    "other JSON": lambda: {"model.json": b'{"architectures": ["BertModel"]}'},
    "cut-off JSON": lambda: {"model.json": files_of(trained("binary"))["model.json"][:-100]},
    "not UBJSON": lambda: {"model.ubj": models.scale(2)},
    "stray branches": stray_branches,
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_booster_is_refused_and_the_old_version_goes_on(server, tenant, fault):
    booster = trained("binary")
    tenant.deploy("m", files_of(booster))

    detail = tenant.try_deploy("m", BROKEN[fault]()).problem(422, "deploy_failed")

    assert "Stack trace" not in detail and str(server.data) not in detail
    check_booster(tenant, "m", booster)
