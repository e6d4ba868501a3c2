"""A data step's own options: partitions, keeping its rows, and printing them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import PurePath

from pyspark.sql import DataFrame

from envelope_engine.columns import column, find_column
from envelope_engine.context import Context
from envelope_engine.planners.base import Change
from envelope_engine.printing import printable
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.step_graph import StepGraph
from envelope_engine.spec.steps import DataStep, LoopStep, Step

TABLE_MENTION = re.compile(r"(?:\bfrom|\bjoin|,)\s*`?(\w+)(?![\w.])", re.IGNORECASE)
ROWS_THAT_SET_WIDTHS = 200


def count_readers(graph: StepGraph, among: Collection[str] | None = None) -> Counter[str]:
    """Roughly how often other steps read each step. A query may read any earlier step, and a loop reads many times."""
    looped = {name for body in graph.loops().values() for name in body}
    by_lower = {name.lower(): name for name in graph.steps}
    readers = Counter[str]()
    for name in graph.steps if among is None else among:
        step = graph.steps[name]
        read = Counter(() if isinstance(step, LoopStep) else graph.parents[name]) | Counter(step.steps_named().values())
        if isinstance(step, DataStep) and isinstance(step.deriver, SqlDeriverOptions):
            mentions = (word.lower() for word in TABLE_MENTION.findall(step.deriver.literal or ""))
            read |= Counter(by_lower[word] for word in mentions if word in by_lower)
        for source, times in read.items():
            readers[source] += times * (3 if name in looped and source not in looped else 1)
    return readers


def reads_to_write(step: Step) -> int:
    """A planner that goes by key checks the keys, looks them up, and then plans."""
    if not (isinstance(step, DataStep) and step.planner):
        return 0
    return 1 if step.planner.emits <= {Mutation.INSERT, Mutation.OVERWRITE} else 3


def addresses_written(step: Step) -> list[str]:
    return step.output.addresses() if isinstance(step, DataStep) and step.output else []


def places_written(step: Step) -> list[PurePath]:
    return list(map(_fixed_part, addresses_written(step)))


def overwritten_from(graph: StepGraph, name: str) -> list[OutputOptions]:
    """The outputs that this step or a later one overwrites."""
    steps = (graph.steps[each] for each in {name} | graph.following([name]))
    return [step.output for step in steps if isinstance(step, DataStep) and step.output and _overwrites(step)]


def _overwrites(step: Step) -> bool:
    return isinstance(step, DataStep) and step.planner is not None and Mutation.OVERWRITE in step.planner.emits


def replaced_early(graph: StepGraph) -> list[PurePath]:
    """What may change while the run still needs rows that it read from there."""
    if not graph.after_early_publish():
        return []
    writers = (step for step in graph.steps.values() if isinstance(step, DataStep) and step.output)
    # An input keeps to the files or the version that it found, but asks a database or a metastore again.
    changing = (
        step for step in writers if _overwrites(step) or (step.output and step.output.type in ("jdbc", "hive", "kudu"))
    )
    return [place for step in changing for place in places_written(step)]


def reads_from(step: DataStep, folders: Iterable[PurePath]) -> bool:
    paths = _places_read(step)
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in folders for path in paths)


class Overwritten:
    """The outputs that the run overwrites."""

    def __init__(self) -> None:
        self._outputs: dict[PurePath, OutputOptions] = {}

    def note(self, step: DataStep) -> None:
        if step.output and _overwrites(step):
            self._outputs |= dict.fromkeys(map(_fixed_part, step.output.addresses()), step.output)

    def read_by(self, step: DataStep) -> list[OutputOptions]:
        places = (place for path in _places_read(step) for place in (path, *path.parents))
        return [self._outputs[place] for place in places if place in self._outputs]


def _places_read(step: DataStep) -> list[PurePath]:
    return [_fixed_part(address) for address in step.input.addresses()] if step.input else []


def _fixed_part(path: str) -> PurePath:
    """The path up to the folder of its first wildcard or parameter."""
    fixed = re.split(r"[*?\[{$]", path)[0]
    return PurePath(os.path.realpath(fixed if fixed == path else PurePath(fixed + "_").parent))


def partition(step: DataStep, rows: DataFrame) -> DataFrame:
    columns = [find_column(rows, name) for name in step.partition_columns or []]
    if step.partitions:
        return rows.repartition(step.partitions, *columns)
    if columns:
        return rows.repartition(*columns)
    return rows.coalesce(step.coalesce) if step.coalesce else rows


def spread(step: DataStep, change: Change) -> Change:
    if step.partitioner is None or not change.key:
        return change
    key = [column(name) for name in (change.key[:1] if step.partitioner.type == "uuid" else change.key)]
    rows = change.rows.repartition(*key) if step.partitioner.type == "hash" else change.rows.repartitionByRange(*key)
    return replace(change, rows=rows)


def print_step(step: DataStep, rows: DataFrame, context: Context) -> None:
    if step.print_schema:
        context.echo([f"Schema of step '{context.step}':", rows.schema.treeString()])
    if step.print_data:
        context.echo(
            _table(f"Rows of step '{context.step}':", rows.columns, context.session.as_text(rows, step.print_limit))
        )


def _table(title: str, names: Sequence[str], rows: Iterable[Sequence[str | None]]) -> Iterable[str]:
    """The first rows set the widths, so that any number of rows can be printed in little memory."""
    cells = (["NULL" if value is None else printable(value) for value in row] for row in chain([names], rows))
    first = list(islice(cells, ROWS_THAT_SET_WIDTHS))
    widths = [max(map(len, values)) for values in zip(*first, strict=True)]
    yield title
    for row in chain(first[:1], [["-" * width for width in widths]], first[1:], cells):
        yield "  ".join(value.ljust(width) for value, width in zip(row, widths, strict=True)).rstrip()
    yield ""
