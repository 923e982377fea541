"""A dataset from CSV or Parquet, in three passes: the columns' kinds, their statistics, and the encoding."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anser_recipes import classes
from anser_recipes.errors import BadInput, listed, quoted
from anser_recipes.holdout import Holdout, check_sizes
from anser_recipes.job import EXAMPLES, Job, say
from anser_recipes.options import Tabular
from anser_recipes.table import Batch, Table
from anser_recipes.tabular.codes import Columns, Cross, Hashed, Listed
from anser_recipes.tabular.dataset import Dataset
from anser_recipes.tabular.features import TableFeatures
from anser_recipes.tabular.numerals import Numerals
from anser_recipes.tabular.spool import MAX_FEATURES, Spool
from anser_recipes.tabular.statistics import Statistics
from anser_recipes.tabular.target import NumericTarget, Target

# What an endpoint can take.
MAX_INPUTS = 1024


class _Roles:
    """What the options and the cells make of each column."""

    def __init__(self, table: Table, options: Tabular) -> None:
        def named(names: tuple[str, ...] | list[str]) -> list[str]:
            return [table.column(it.strip()) for it in names]

        ignored, self.hashed, self.bucketed = map(named, [options.ignore, options.hashed, options.bucketed])
        self.crosses = [named(it.split(":")) for it in options.crosses]
        used = [it for it in table.columns if it not in ignored or it == table.target]
        textual = {*named(options.categorical), *self.hashed}
        self.numerals = Numerals(table, [it for it in used if it not in textual], options)
        self.inputs = {
            it: it in self.numerals.columns
            for it in used
            if it != table.target and it not in self.numerals.empty
        }
        self.crossed = [name for cross in self.crosses for name in cross]
        if table.target in self.numerals.empty:
            raise BadInput(f"no row has a value in the column {quoted(table.target)}")
        self._check()

    def _check(self) -> None:
        if not 0 < len(self.inputs) <= MAX_INPUTS:
            raise BadInput(
                f"there are {len(self.inputs)} columns to learn from, and may be 1 to {MAX_INPUTS}"
            )
        if unused := [it for it in self.hashed + self.bucketed + self.crossed if it not in self.inputs]:
            raise BadInput(
                f"no feature can be made of {quoted(unused[0])}: it is the target, ignored or empty"
            )
        if textual := [it for it in self.bucketed if not self.inputs[it]]:
            raise BadInput(f"only numbers can be bucketed, which {quoted(textual[0])} does not hold")
        if any(len(it) < 2 for it in self.crosses):
            raise BadInput("a cross needs at least two columns, as in city:plan")

    def read(self, batch: Batch) -> Columns:
        return {
            name: self.numerals.read(batch, name) if holds_numbers else batch.text(name)
            for name, holds_numbers in self.inputs.items()
        }


class _TargetColumn:
    def __init__(self, name: str, numerals: Numerals) -> None:
        self._name, self._numerals, self._holds_numbers = name, numerals, name in numerals.columns
        self._numbers, self._words = NumericTarget(), set[str]()

    def add(self, batch: Batch) -> None:
        if self._holds_numbers:
            numbers = self._numerals.read(batch, self._name)
            if (missing := np.isnan(numbers)).any():
                cell = batch.describe(self._name, int(missing.argmax()))
                raise BadInput(f"{cell}, which is the target; empty the cell to leave the row out")
            self._numbers.add(numbers)
        elif len(self._words) <= classes.MAX_CLASSES:
            self._words.update(pc.unique(batch.text(self._name)).to_pylist())

    def settle(self, task: str | None) -> Target:
        what = f"the target {quoted(self._name)}"
        if self._holds_numbers:
            return self._numbers.settle(task, what)
        if task == "regression":
            raise BadInput(f"regression needs numbers, but {what} holds {listed(sorted(self._words)[:3])}")
        return Target(classes.checked(sorted(self._words), what))

    def encode(self, target: Target, batch: Batch) -> np.ndarray:
        if self._holds_numbers:
            return self._numbers.encode(target, self._numerals.read(batch, self._name))
        return pc.index_in(batch.text(self._name), pa.array(target.labels)).to_numpy()


def load(job: Job, options: Tabular, task: str | None, for_trees: bool) -> Dataset:
    table = Table(job, options)
    roles = _Roles(table, options)
    target_column = _TargetColumn(table.target, roles.numerals)
    features = _learn_features(table, roles, target_column, options, for_trees)
    target = target_column.settle(task)
    if taken := [it for it in target.outputs if it in roles.inputs]:
        raise BadInput(f"the column {quoted(taken[0])} has the name of an output; rename it, or ignore it")

    training, held_out = Spool(job.scratch / "training"), Spool(job.scratch / "held-out")
    examples: list[dict] = []
    for batch, is_held_out in _split(table, options):
        columns = roles.read(batch)
        matrix, truth = features.matrix(columns, len(batch)), target_column.encode(target, batch)
        training.add(matrix[~is_held_out], truth[~is_held_out])
        held_out.add(matrix[is_held_out], truth[is_held_out])
        examples += [_raw(columns, row) for row in np.flatnonzero(is_held_out)[: EXAMPLES - len(examples)]]
    training.finish(features.width)
    held_out.finish(features.width)
    return Dataset(features, target, training, held_out, examples)


def _split(table: Table, options: Tabular) -> Iterator[tuple[Batch, np.ndarray]]:
    holdout = Holdout(options)
    return ((batch, holdout.next(len(batch))) for batch in table.batches())


def _learn_features(
    table: Table, roles: _Roles, target: _TargetColumn, options: Tabular, for_trees: bool
) -> TableFeatures:
    numeric = [name for name, holds_numbers in roles.inputs.items() if holds_numbers]
    numbers = [it for it in numeric if it not in roles.bucketed]
    statistics = Statistics(
        scaled=[] if for_trees else numbers,
        bucketed=[it for it in numeric if it in roles.bucketed + roles.crossed],
        listed=[it for it in roles.inputs if it not in numeric + roles.hashed],
        options=options,
    )
    rows = held_out_rows = 0
    for batch, is_held_out in _split(table, options):
        target.add(batch)
        if len(training := batch.where(~is_held_out)):
            statistics.add(roles.read(training), len(training))
        rows, held_out_rows = rows + len(training), held_out_rows + int(is_held_out.sum())
    check_sizes(rows, held_out_rows)

    coded = {it: statistics.coded(it) for it in roles.inputs if it not in numbers}
    crosses = [Cross([statistics.coded(it) for it in cross], options.hash_buckets) for cross in roles.crosses]
    features = TableFeatures(roles.inputs, numbers, statistics.scaling(), [*coded.values(), *crosses])
    if features.width > MAX_FEATURES:
        raise BadInput(f"that makes over {MAX_FEATURES:,} features; lower the option hash-buckets")
    hashed = [name for name, it in coded.items() if isinstance(it, Hashed)]
    categories = [it for it in roles.inputs if it not in numeric + hashed]
    for kind, names in {"Numbers": numeric, "Categories": categories, "Hashed categories": hashed}.items():
        if names:
            say(f"{kind}: {listed(names)}")
    for name, feature in coded.items():
        if isinstance(feature, Listed) and (alike := classes.look_alikes(feature.categories)):
            say(f"Warning: the column {quoted(name)} has {listed(alike)}, which count as two categories")
    return features


def _raw(columns: Columns, row: int) -> dict[str, float | str | None]:
    def cell(column: np.ndarray | pa.Array) -> float | str | None:
        if isinstance(column, np.ndarray):
            return None if math.isnan(column[row]) else float(column[row])
        return column[row].as_py()

    return {name: cell(column) for name, column in columns.items()}
