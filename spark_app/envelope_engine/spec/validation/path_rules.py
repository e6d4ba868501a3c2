"""Refusing outputs whose folders overlap, so that no write can delete what another keeps."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath

from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.options.base import is_deferred
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.validation.graph_rules import refuse


def check_paths(graph: StepGraph, folders: Mapping[str, str], working_dir: str, follows_links: bool) -> None:
    """`folders` are those that the run writes besides its steps' outputs, by what they are."""
    resolve: Callable[[PurePath], str] = os.path.realpath if follows_links else os.path.normpath
    refuse(_overlaps(graph, folders, lambda path: PurePath(resolve(PurePath(working_dir, path)))))


def _overlaps(graph: StepGraph, folders: Mapping[str, str], absolute: Callable[[str], PurePath]) -> Iterator[str]:
    """An overwrite replaces a whole folder, and a table owns its own. Nothing else that the run keeps may lie there."""
    kept = [
        (absolute("."), "the working directory", ""),
        *((absolute(path), what, "") for what, path in folders.items()),
    ]
    owners: dict[PurePath, list[str]] = defaultdict(list)
    tables: set[str] = set()
    kinds: dict[str, tuple[str, object]] = {}
    for name, step in graph.steps.items():
        if isinstance(step, DataStep) and step.output and step.planner:
            kinds[name], holds = (step.output.type, getattr(step.output, "format", None)), step.output.folder_holds
            tables |= {name} if holds == "table" else set()
            for path in (absolute(path) for path in step.output.files().values() if not is_deferred(path)):
                kept.append((path, f"the output of '{name}'", name))
                if holds == "table" or (holds == "files" and Mutation.OVERWRITE in step.planner.emits):
                    # One step stands for all that write a table, so that a loop of them costs little.
                    owners[path] += [name] * (holds != "table" or not owners[path])
    for path, what, writer in kept:
        for folder in (path, *path.parents):
            for name in owners.get(folder, ()):
                is_alike = folder == path and kinds.get(writer) == kinds[name]
                if name in tables:
                    harm = "this table's folder would hold" if writer and not is_alike else None
                else:
                    is_safe = is_alike and _are_in_order(graph, name, writer)
                    harm = None if is_safe else "overwriting this folder would delete"
                if harm:
                    yield f"steps.{name}.output.path: {harm} {what}; give it its own folder"


def _are_in_order(graph: StepGraph, one: str, other: str) -> bool:
    return one == other or graph.runs_before(one, other) or graph.runs_before(other, one)
