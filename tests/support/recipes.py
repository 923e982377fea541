"""Recipes run outside any server, what they leave behind, and a check of an endpoint against that."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from support.variables import variable

PACKAGE = Path(__file__).parents[2] / "provisioner/recipes"
TRAINING_PATIENCE = 600


def environment():
    return Path(variable("ANSER_TEST_TRAINING_ENV"))


def base_model(family):
    return environment() / "models" / family


def with_libraries(script, *arguments):
    """Run Python where the recipes' libraries are."""
    subprocess.run(
        [environment() / "bin/python", "-c", script, *arguments], check=True, timeout=TRAINING_PATIENCE
    )


def is_held_out(rows, seed=0, share=0.2):
    """The split that the manual promises."""
    return np.random.default_rng(seed).random(rows) < share


@dataclass
class Trained:
    output: Path
    log: str

    @property
    def report(self):
        return json.loads((self.output / "report.json").read_text())

    @property
    def metrics(self):
        return self.report["metrics"]

    @property
    def examples(self):
        return json.loads((self.output / "held_out.json").read_text())

    @property
    def model(self):
        return (self.output / "model.onnx").read_bytes()

    def lines(self, kind):
        prefix = f"anser:{kind} "
        return [it.removeprefix(prefix) for it in self.log.splitlines() if it.startswith(prefix)]

    @property
    def steps(self):
        return [int(it.rpartition(" step=")[2]) for it in self.lines("metric") if " step=" in it]


class Recipes:
    """Runs the package as a job would, in a folder."""

    def __init__(self, folder, python=None):
        self.folder, self.python, self._numbers = folder, python or environment() / "bin/python", count()

    def write(self, name, content):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    @contextmanager
    def started(self, recipe, data, variables=None, **options):
        output = self.folder / f"output-{next(self._numbers)}"
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in ({"data": data} | options).items()]
        own = {"PATH": os.defpath, "HOME": self.folder, "PYTHONPATH": PACKAGE, "ANSER_OUTPUT": output}
        own |= {"OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1} | (variables or {})
        with subprocess.Popen(
            [self.python, "-m", "anser_recipes", recipe, *flags],
            env={name: str(value) for name, value in own.items()},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            process.output = output
            try:
                yield process
            finally:
                process.kill()

    def train(self, *arguments, **options):
        with self.started(*arguments, **options) as process:
            return finished(process)

    def refuse(self, *arguments, **options):
        """Check that it ends with code 2 and one line, and return that."""
        with self.started(*arguments, **options) as process:
            _, errors = process.communicate(timeout=TRAINING_PATIENCE)
        assert process.returncode == 2 and len(errors.splitlines()) == 1, errors
        assert not (process.output / "model.onnx").exists()
        return errors

    def killed_at(self, step, *arguments, **options):
        with self.started(*arguments, **options) as process:
            assert any(line.endswith(f" step={step}\n") for line in process.stdout), process.stderr.read()


def finished(process):
    log, errors = process.communicate(timeout=TRAINING_PATIENCE)
    assert process.returncode == 0 and not errors, errors
    return Trained(process.output, log)


def predict(tenant, endpoint, rows):
    """Through TF Serving's protocol. Returns the outputs of each row, by name."""
    instances = [{name: "NaN" if it is None else it for name, it in row.items()} for row in rows]
    found = tenant.post(f"/v1/models/{endpoint}:predict", {"instances": instances}).expect()["predictions"]
    outputs = tenant.get(f"/v2/models/{endpoint}").expect()["outputs"]
    # That protocol leaves out the name of a lone output.
    return found if len(outputs) > 1 else [{outputs[0]["name"]: it} for it in found]


def check_answers(found, wanted, tolerance=1e-4):
    assert len(found) == len(wanted) > 0
    for row, expected in zip(found, wanted, strict=True):
        assert row.keys() == expected.keys()
        for name, value in expected.items():
            if name == "entities":
                # The endpoint rounds a score to three places.
                scored = [it | {"score": pytest.approx(it["score"], abs=5e-4 + tolerance)} for it in value]
                assert json.loads(row[name]) == scored
            elif name == "label":
                assert row[name] == value
            else:
                assert row[name] == pytest.approx(value, rel=tolerance, abs=tolerance)


def check_endpoint(tenant, endpoint, examples, tolerance=1e-4):
    """Check that it gives the training code's predictions, for the rows together and for one alone."""
    for rows in [examples, examples[-1:]]:
        found = predict(tenant, endpoint, [it["inputs"] for it in rows])
        check_answers(found, [it["outputs"] for it in rows], tolerance)
