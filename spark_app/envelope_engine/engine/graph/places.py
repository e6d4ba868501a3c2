"""Where steps read and write, as paths that are equal or nested where the data is the same."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import DataStep, Step
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Mutation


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


class WrittenEarly:
    """What a run may change while it still needs rows that it read from there."""

    def __init__(self, graph: StepGraph) -> None:
        writers = [step for step in graph.steps.values() if step.writes] if graph.after_early_publish() else []
        self._written = [place for step in writers for place in places_written(step)]
        self._overwritten = [place for step in writers if _overwrites(step) for place in places_written(step)]

    def __bool__(self) -> bool:
        return bool(self._written)

    def is_read_by(self, step: DataStep) -> bool:
        return reads_from(step, self._written)

    def may_change(self, step: DataStep) -> bool:
        """A snapshot is harmed only by an overwrite, which may delete its files."""
        is_snapshot = step.input is None or step.input.consistency == "snapshot"
        return reads_from(step, self._overwritten if is_snapshot else self._written)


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
