"""A model's file from each framework gives that framework's own answers, with no handler."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from support import handlers
from support.cli import Cli
from support.drivers import Sandbox
from support.handlers import triton_infer
from support.tensors import outputs, tensor
from support.variables import variable

pytestmark = pytest.mark.frameworks
SCRIPTS = Path(__file__).with_name("frameworks")
TRAINING_PATIENCE = 300
# Each trainer's Python, script and variables.
TRAINERS = {
    "torch": ("bin/python", "train_torch.py", {}),
    "tensorflow": ("bin/python", "train_tensorflow.py", {}),
    "paddle": ("bin/python", "train_paddle.py", {}),
    "old-paddle": ("bin/python", "train_paddle.py", {"FLAGS_enable_pir_api": "0"}),
    "sklearn": ("bin/python", "train_sklearn.py", {}),
    "caffe": ("caffe/bin/python", "train_caffe.py", {"GLOG_minloglevel": "2"}),
}
# The trainer, what is deployed, its engine, and whether it is found fit for batching.
MODELS = [
    ("torch", "exported/digits.pt2", "pytorch", True),
    ("torch", "traced/digits.pt", "torchscript", True),
    ("torch", "traced-sequences/bag.pt", "torchscript", True),
    ("torch", "scripted/digits.torchscript", "torchscript", False),
    ("tensorflow", "keras", "tensorflow", True),
    ("tensorflow", "tensorflow-text", "tensorflow", True),
    ("paddle", "paddle-json/digits.pdiparams", "paddle", True),
    ("old-paddle", "paddle-pdmodel/digits.pdmodel", "paddle", True),
    ("sklearn", "forest/model.joblib", "joblib", True),
    ("sklearn", "columns/model.joblib", "joblib", True),
    ("sklearn", "hidden-columns/model.joblib", "joblib", False),
    ("sklearn", "texts/model.joblib", "joblib", True),
    ("caffe", "caffe/digits.caffemodel", "caffe", True),
    ("caffe", "caffe-legacy", "caffe", True),
]
ONE_OF_EACH_ENGINE = list({engine: (trainer, path) for trainer, path, engine, _ in MODELS}.values())


def environment():
    return Path(variable("ANSER_TEST_FRAMEWORKS_ENV"))


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    with Sandbox(Cli(executable, tmp_path_factory.mktemp("server")), sandbox_paths=environment()) as server:
        yield server


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Runs a trainer once, and gives the folder of the models."""
    folder, done = tmp_path_factory.mktemp("models"), set()
    pixels, labels = load_digits(return_X_y=True)
    np.savez(folder / "digits.npz", pixels=(pixels / 16).astype(np.float32), labels=labels)

    def train(trainer):
        if trainer not in done:
            python, script, variables = TRAINERS[trainer]
            command = [environment() / python, "-B", SCRIPTS / script]
            variables = os.environ | {"OMP_NUM_THREADS": "1"} | variables
            subprocess.run(command, cwd=folder, env=variables, check=True, timeout=TRAINING_PATIENCE)
            done.add(trainer)
        return folder

    return train


def recorded(folder, model, kind):
    def as_sent(array):
        return np.char.encode(array).astype(object) if array.dtype.kind == "U" else array

    with np.load(folder / f"{model}.npz") as arrays:
        prefix = f"{kind}/"
        return {key.removeprefix(prefix): as_sent(arrays[key]) for key in arrays if key.startswith(prefix)}


def check_answers(tenant, folder, model):
    for protocol in ["http", "grpc"]:
        result = triton_infer(protocol, tenant, "m", recorded(folder, model, "input"))
        for name, expected in recorded(folder, model, "output").items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(result.as_numpy(name), expected, rtol=1e-4, atol=1e-4, strict=True)
            else:
                np.testing.assert_array_equal(result.as_numpy(name), expected, strict=True)


@pytest.mark.parametrize("trainer, path, engine, batched", MODELS, ids=[it[1] for it in MODELS])
def test_a_file_gives_its_frameworks_answers(anser, user, trained, trainer, path, engine, batched):
    folder = trained(trainer)

    anser.ok("deploy", folder / path, "--name", "m", "--no-install")

    endpoint = user.get("endpoints/m").expect()
    assert (endpoint["engine"], endpoint["batched"]) == (engine, batched), endpoint["unbatched_reason"]
    check_answers(user, folder, Path(path).parts[0])


@pytest.mark.parametrize("trainer, path", ONE_OF_EACH_ENGINE)
def test_a_gpu_that_the_framework_cannot_use_fails_the_deploy(anser, trained, trainer, path):
    cause = anser.fails("deploy", trained(trainer) / path, "--name", "m", "--no-install", "--gpu", "1")

    assert "cannot use it" in cause or "only on the CPU" in cause


def test_a_checkpoint_is_refused_with_what_to_do_instead(anser, trained):
    cause = anser.fails("deploy", trained("torch") / "checkpoint/weights.pth", "--name", "m", "--no-install")

    assert "state_dict" in cause and "torch.export.save" in cause and "handler.py" in cause


def test_a_classifiers_labels_are_its_classes(anser, user, trained):
    anser.ok("deploy", trained("sklearn") / "texts", "--name", "m", "--no-install")
    best = {"name": "predict_proba", "parameters": {"classification": 1}}

    reply = user.infer("m", {"inputs": [tensor(["so fine"], "BYTES", "input")], "outputs": [best]})

    assert outputs(reply)["predict_proba"].item().endswith(":good")


def test_a_handler_may_return_torchs_tensors(user):
    handlers.deploy(user, "m", "import torch" + handlers.PUPPET)
    code = "{'learnt': torch.ones(2, requires_grad=True) * 2, 'half': torch.ones(1, dtype=torch.bfloat16)}"

    found = outputs(handlers.evaluate(user, "m", code))

    assert {name: array.tolist() for name, array in found.items()} == {"learnt": [2, 2], "half": [1]}


def test_a_file_alone_gets_an_environment_with_its_framework(executable, tmp_path, trained):
    wheels, folder = environment() / "wheels", trained("sklearn")
    with Sandbox(Cli(executable, tmp_path), sandbox_paths=wheels) as server:
        anser = server.cli.acting_as(tenant := server.tenant())
        index = ["--env=PIP_NO_INDEX=1", f"--env=PIP_FIND_LINKS={wheels}"]

        with anser.started("deploy", folder / "columns/model.joblib", "--name=m", *index) as process:
            said, _ = process.communicate(timeout=TRAINING_PATIENCE)

        assert process.returncode == 0, said
        assert [name.startswith("serve-") for name in tenant.names("environments")] == [True]
        check_answers(tenant, folder, "columns")
