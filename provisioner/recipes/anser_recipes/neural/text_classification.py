"""The recipes text-classification and pair-matching."""

import numpy as np
import torch

from anser_recipes import classes, scores
from anser_recipes.errors import BadInput, quoted
from anser_recipes.job import EXAMPLES, Job
from anser_recipes.neural import fine_tuning
from anser_recipes.neural.encoder import Encoder, check_rows
from anser_recipes.neural.fine_tuning import Inputs, Split
from anser_recipes.options import PairMatching, TextClassification
from anser_recipes.table import Table


def _read(table: Table, columns: list[str]) -> tuple[list[tuple[str, ...]], list[str]]:
    if table.target in columns:
        raise BadInput(f"the column {quoted(table.target)} cannot be both the text and the target")
    texts: list[tuple[str, ...]] = []
    targets: list[str] = []
    for batch in table.batches():
        texts += zip(*(batch.text(it).to_pylist() for it in columns), strict=True)
        targets += batch.text(table.target).to_pylist()
        check_rows(len(texts))
    return texts, targets


def train(job: Job, options: TextClassification) -> None:
    task, columns = "text-classification", {"text": options.text_column}
    if isinstance(options, PairMatching):
        task, columns["text_pair"] = "pair-classification", options.pair_column
    table = Table(job, options)
    texts, targets = _read(table, [table.column(it) for it in columns.values()])
    labels = classes.checked(sorted(set(targets)), f"the target {quoted(table.target)}")
    class_of = {label: number for number, label in enumerate(labels)}
    truth, split = np.array([class_of[it] for it in targets]), Split.of(len(texts), options)
    encoder = Encoder(task, labels, options)

    def inputs(rows: np.ndarray) -> Inputs:
        return encoder.inputs(
            encoder.tokenise([texts[it] if len(columns) > 1 else texts[it][0] for it in rows])
        )

    def with_truth(rows: np.ndarray) -> tuple[Inputs, torch.Tensor]:
        return inputs(rows), torch.from_numpy(truth[rows])

    fine_tuning.fit(encoder.network, split.training, with_truth, options, job.checkpoint("network.pt"))
    found = np.array(list(fine_tuning.probabilities(encoder.network, split.held_out, inputs, options)))
    metrics = scores.classification([(truth[split.held_out], found)])
    examples = [
        {"inputs": dict(zip(columns, texts[row], strict=True)), "outputs": scores.answer(labels, it)}
        for row, it in zip(split.held_out[:EXAMPLES], found, strict=False)
    ]
    encoder.save(job)
    job.report(metrics, examples, labels=labels, **split.sizes)
