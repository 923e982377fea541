"""The first and the last step of every tabular recipe."""

from itertools import chain, islice
from typing import Protocol

import numpy as np
from onnx import TensorProto
from scipy.sparse import csr_array

from anser_recipes import scores
from anser_recipes.job import Job, say
from anser_recipes.options import Tabular
from anser_recipes.tabular import from_libsvm, from_table
from anser_recipes.tabular.dataset import Dataset
from anser_recipes.tabular.graph import Graph, axes
from anser_recipes.tabular.target import Target


class Model(Protocol):
    """Gives `Target.margins` numbers for each row, before any sigmoid or softmax."""

    def margins(self, matrix: csr_array) -> np.ndarray: ...

    def add_to(self, graph: Graph, indices: str, values: str) -> str: ...


def load(job: Job, options: Tabular, task: str | None, for_trees: bool = False) -> Dataset:
    reader = from_libsvm if (options.format or job.data.format()) == "libsvm" else from_table
    data = reader.load(job, options, task, for_trees)
    goal = f"{len(data.target.labels)} classes" if data.target.labels else "a number"
    say(f"Learning {goal} from {data.training.rows:,} rows of {data.features.width:,} features")
    return data


def publish(job: Job, data: Dataset, model: Model) -> None:
    labels = data.target.labels
    predicted = ((truth, data.target.predictions(model.margins(matrix))) for matrix, truth in data.held_out)
    metrics = scores.classification(predicted) if labels else scores.regression(predicted)

    graph = Graph()
    _add_outputs(graph, data.target, model.add_to(graph, *data.features.add_to(graph)))
    graph.save(job.output / "model.onnx")

    count = len(data.examples)
    first = (data.target.predictions(model.margins(matrix[:count])) for matrix, _ in data.held_out)
    examples = [
        {"inputs": inputs, "outputs": scores.answer(labels, it) if labels else {"prediction": float(it)}}
        for inputs, it in zip(data.examples, islice(chain.from_iterable(first), count), strict=True)
    ]
    job.report(
        metrics, examples, labels=labels, training_rows=data.training.rows, held_out_rows=data.held_out.rows
    )


def _add_outputs(graph: Graph, target: Target, margins: str) -> None:
    if not target.labels:
        graph.output("prediction", graph.op("Squeeze", margins, axes(1)), TensorProto.FLOAT)
        return
    if target.margins == 1:
        # The softmax of 0 and a margin is its sigmoid.
        margins = graph.op("Pad", margins, axes(0, 1, 0, 0))
    probabilities = graph.op("Softmax", margins, axis=1)
    likeliest = graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    graph.output("label", graph.op("Gather", np.array(target.labels, object), likeliest), TensorProto.STRING)
    graph.output("probabilities", probabilities, TensorProto.FLOAT, len(target.labels))
