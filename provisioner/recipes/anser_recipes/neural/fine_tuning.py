"""The training loop that every network shares."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from anser_recipes.holdout import Holdout, check_sizes
from anser_recipes.job import Checkpoint, log_metrics, say
from anser_recipes.options import FineTuning

# The class of a token that is not to be learnt from.
IGNORED = -100
_WARM_UP_SHARE, _MAX_GRADIENT_NORM = 0.1, 1.0
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Split:
    """The numbers of the rows."""

    training: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, rows: int, options: FineTuning) -> "Split":
        is_held_out = Holdout(options).next(rows)
        split = cls(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))
        check_sizes(len(split.training), len(split.held_out))
        return split

    @property
    def sizes(self) -> dict[str, int]:
        return {"training_rows": len(self.training), "held_out_rows": len(self.held_out)}


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Of about equal size, since batch normalisation cannot learn from a last one of a single row."""
    return np.array_split(rows, math.ceil(len(rows) / size))


def _logits(network: torch.nn.Module, inputs: Inputs) -> torch.Tensor:
    return network(**{name: it.to(_DEVICE) for name, it in inputs.items()})


def fit(
    network: torch.nn.Module,
    rows: np.ndarray,
    load: Callable[[np.ndarray], tuple[Inputs, torch.Tensor]],
    options: FineTuning,
    checkpoint: Checkpoint,
) -> None:
    say(f"Training on {len(rows):,} rows, on the {'GPU' if _DEVICE == 'cuda' else 'CPU'}")
    network.to(_DEVICE).train()
    steps = options.epochs * len(_batches(rows, options.batch_size))
    optimiser = torch.optim.AdamW(network.parameters(), options.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rise_and_fall((step + 0.5) / steps))
    parts, done = {"network": network, "optimiser": optimiser, "schedule": schedule}, 0
    if saved := checkpoint.saved():
        state = torch.load(saved, map_location=_DEVICE)
        done = state["done"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    for epoch in range(done + 1, options.epochs + 1):
        random, losses = np.random.default_rng([options.seed, epoch]), []
        torch.manual_seed(random.integers(2**63))
        for batch in _batches(random.permutation(rows), options.batch_size):
            inputs, classes = load(batch)
            logits = _logits(network, inputs).flatten(end_dim=-2)
            loss = torch.nn.functional.cross_entropy(
                logits, classes.flatten().to(_DEVICE), ignore_index=IGNORED
            )
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            losses.append(loss.item())
        checkpoint.save(
            partial(torch.save, {"done": epoch} | {name: it.state_dict() for name, it in parts.items()})
        )
        log_metrics({"training_loss": float(np.mean(losses))}, epoch)


def _rise_and_fall(progress: float) -> float:
    return max(min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE)), 0)


def probabilities(
    network: torch.nn.Module, rows: np.ndarray, load: Callable[[np.ndarray], Inputs], options: FineTuning
) -> Iterator[np.ndarray]:
    """For each row in turn."""
    network.eval()
    for batch in _batches(rows, options.batch_size):
        with torch.no_grad():
            found = _logits(network, load(batch)).softmax(-1)
        yield from found.cpu().numpy()
