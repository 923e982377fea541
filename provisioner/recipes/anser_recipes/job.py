"""What a recipe gets from the job that runs it, and how it reports back."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from anser_recipes.source import Source

MAX_PARAMETER_CHARACTERS = 200
# How many held-out rows are written beside the model.
EXAMPLES = 20


def is_first_node() -> bool:
    return os.environ.get("NODE_RANK", "0") == "0"


def say(line: str) -> None:
    """Every node would say the same, so only the first does."""
    if is_first_node():
        print(line, flush=True)


def log_parameter(name: str, value: object) -> None:
    say(f"anser:parameter {name}={' '.join(str(value).splitlines())[:MAX_PARAMETER_CHARACTERS]}")


def log_metrics(metrics: Mapping[str, float], step: int | None = None) -> None:
    if pairs := [f"{name}={value:.9g}" for name, value in metrics.items() if math.isfinite(value)]:
        say(" ".join(["anser:metric", *pairs, *([] if step is None else [f"step={step}"])]))


@dataclass(frozen=True)
class Job:
    data: Source
    target: str
    parameters: dict[str, str]
    scratch: Path
    output: Path

    def write_json(self, name: str, content: object) -> None:
        (self.output / name).write_text(json.dumps(content, indent=2) + "\n")

    def report(self, metrics: dict[str, float], examples: list[dict], **facts: object) -> None:
        self.write_json("held_out.json", examples)
        self.write_json("report.json", {"metrics": metrics, **facts, "parameters": self.parameters})
        log_metrics(metrics)

    def checkpoint(self, name: str) -> "Checkpoint":
        if not (folder := os.environ.get("ANSER_CHECKPOINT")):
            return Checkpoint(None)
        # Named after the data and the options, so that nothing resumes from another run's work.
        run = hashlib.sha256(json.dumps(self.parameters, sort_keys=True).encode()).hexdigest()[:16]
        return Checkpoint(Path(folder) / f"{run}-{name}")


@dataclass(frozen=True)
class Checkpoint:
    """A file that outlives a restart of the job, if the job has a folder for that."""

    path: Path | None

    def saved(self) -> Path | None:
        return self.path if self.path and self.path.exists() else None

    def save(self, write: Callable[[Path], object]) -> None:
        if self.path and is_first_node():
            # A kill in the middle must leave the earlier one whole.
            write(partial := self.path.with_name(f"partial-{self.path.name}"))
            partial.replace(self.path)
