"""`anser train`: from a data file to an endpoint that gives the training code's predictions."""

import pytest
from sklearn import datasets

from support import recipes_data as data
from support.cli import Cli
from support.drivers import Sandbox, needs_root
from support.networks import ip, own_network
from support.recipes import TRAINING_PATIENCE, Trained, base_model, check_answers, check_endpoint, environment
from support.services import S3
from support.workloads import new_volume

pytestmark = pytest.mark.training
CUSTOMERS = data.as_csv(data.customers()).encode()


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    with Sandbox(Cli(executable, tmp_path_factory.mktemp("server")), sandbox_paths=environment()) as server:
        yield server


def attempt(anser, recipe, *flags, **options):
    """Returns the exit code and the log."""
    settings = [f"--set={name.replace('_', '-')}={value}" for name, value in options.items()]
    with anser.started("train", recipe, "--no-install", *flags, *settings) as process:
        log, _ = process.communicate(timeout=TRAINING_PATIENCE)
    return process.returncode, log


def train(anser, recipe, *flags, name="model", **options):
    code, log = attempt(anser, recipe, "--name", name, *flags, **options)
    assert code == 0, log
    anser.ok("jobs", "download", name, "--output", name)
    return Trained(anser.folder / name, log)


@pytest.fixture
def served(anser, user):
    """Trains and deploys, checks the endpoint's answers, and returns the held-out metrics."""

    def run(recipe, *flags, tolerance=1e-4, **options):
        trained = train(anser, recipe, "--deploy", "model", *flags, **options)
        check_endpoint(user, "model", trained.examples, tolerance)
        return trained.metrics

    return run


@pytest.mark.parametrize("recipe", ["xgboost", "logistic-regression", "factorisation-machine", "xgboost-lr"])
def test_a_table(anser, served, recipe):
    anser.write(".", {"churn.csv": CUSTOMERS})
    assert served(recipe, "--data=churn.csv", "--target=churn", ignore="id")["auc"] > 0.9


def test_a_recipe_installs_its_libraries_once(executable, tmp_path):
    wheels = f"{environment()}/wheels"
    with Sandbox(Cli(executable, tmp_path), sandbox_paths=wheels) as server:
        anser = server.cli.acting_as(tenant := server.tenant())
        anser.write(".", {"churn.csv": CUSTOMERS})
        flags = ["--data=churn.csv", "--target=churn", "--set=ignore=id"]
        for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}.items():
            tenant.put(f"secrets/{name}", {"value": value}).expect()
            flags.append(f"--secret={name}")

        for recipe in ["xgboost", "logistic-regression"]:
            with anser.started("train", recipe, *flags, "--deploy=churn") as process:
                log, _ = process.communicate(timeout=TRAINING_PATIENCE)
            assert process.returncode == 0, log

        (built,) = tenant.items("environments")
        lineage = tenant.get("models/churn/versions/2").expect()["lineage"]
        assert lineage["environment"] == built["name"] and lineage["metrics"]["auc"] > 0.9
        assert (
            lineage["code"].startswith("recipe:logistic-regression@")
            and lineage["data"][0] == "data/churn.csv"
        )


@needs_root
def test_a_table_in_s3(executable, tmp_path):
    address = "10.8.0.1"
    settings = {"sandbox_paths": environment(), "workload_outbound": "allowed", "outbound_allow": address}
    with own_network():
        ip(f"address add {address}/32 dev lo")
        with S3(address=address) as s3, Sandbox(Cli(executable, tmp_path), **settings) as server:
            assert s3.call("PUT", "/anser/churn.csv", body=CUSTOMERS).status == 200
            anser = server.cli.acting_as(server.tenant())
            anser.ok("secrets", "set", "AWS_SECRET_ACCESS_KEY", stdin=s3.password)
            flags = ["--secret=AWS_SECRET_ACCESS_KEY", f"--env=AWS_ACCESS_KEY_ID={s3.access_key}"]
            flags += [f"--env=AWS_ENDPOINT_URL={s3.settings['s3_endpoint']}", "--data=s3://anser/churn.csv"]

            assert train(anser, "xgboost", "--target=churn", *flags, ignore="id").metrics["auc"] > 0.9


def test_sparse_rows_on_a_volume(user, served):
    rows = data.as_libsvm(*datasets.load_digits(n_class=2, return_X_y=True))
    new_volume(user, "data", {"digits.libsvm": rows})
    flags = ["--volume=data", "--data=/volumes/data/digits.libsvm"]
    assert served("logistic-regression", *flags)["accuracy"] > 0.98


def test_xgboost_on_two_nodes_matches_one(anser):
    anser.write(
        ".", {"cancer.csv": data.numbers_as_csv(*datasets.load_breast_cancer(return_X_y=True)).encode()}
    )
    one, two = (
        train(anser, "xgboost", "--data=cancer.csv", "--target=y", f"--nodes={it}", name=f"on-{it}")
        for it in [1, 2]
    )
    assert two.metrics == pytest.approx(one.metrics, abs=1e-6)
    check_answers(*([it["outputs"] for it in each.examples] for each in [two, one]), 1e-6)


def test_bad_input_ends_the_command_with_its_cause(anser, user):
    anser.write(".", {"churn.csv": CUSTOMERS})
    code, log = attempt(anser, "xgboost", "--data=churn.csv", "--target=left", "--deploy=model")
    assert code == 2 and "the columns are 'id', 'age'" in log and "Traceback" not in log
    assert user.names("endpoints") == []


@pytest.mark.parametrize(
    ("recipe", "content", "flags", "metric"),
    [
        ("text-classification", data.as_csv(data.remarks()), ["--target=topic"], "accuracy"),
        ("pair-matching", data.as_csv(data.pairs_of_remarks()), ["--target=about_food"], "accuracy"),
        ("sequence-labelling", data.travels(), [], "f1"),
    ],
    ids=["texts", "pairs", "words"],
)
def test_text(anser, served, recipe, content, flags, metric):
    name = "data.csv" if flags else "data.conll"
    anser.write(".", {name: content.encode()})
    options = {"base_model": base_model("text"), "learning_rate": 3e-4, "epochs": 4}
    assert served(recipe, f"--data={name}", *flags, **options)[metric] > 0.9


def test_images(anser, served):
    data.write_digits(anser.folder / "digits")
    options = {"base_model": base_model("images"), "image_size": 32, "epochs": 5, "learning_rate": 0.005}
    # The endpoint's JPEG decoder and its resizing round otherwise than Pillow's.
    assert served("image-classification", "--data=digits", tolerance=0.03, **options)["accuracy"] > 0.9
