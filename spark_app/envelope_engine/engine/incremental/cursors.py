"""One run's use of its pipeline's cursors."""

import json
import secrets
from collections.abc import Sequence
from datetime import date, timedelta

from pyspark.sql import DataFrame

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.report import now
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.incremental.by_column import NewRows
from envelope_engine.engine.incremental.by_file import NewFiles
from envelope_engine.engine.incremental.state import Cursor, FinishedRun, PendingRange, StateFolder
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.formats.tree import flatten
from envelope_engine.spec.model.pipeline import STATE_PATH, Pipeline
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.model.streams import incremental_inputs
from envelope_engine.spec.options.planners import Mutation

RUNS_KEPT = 100


class Cursors:
    def __init__(self, pipeline: Pipeline, folder: StateFolder, run_id: str) -> None:
        self.pipeline, self.folder, self.run_id, self.state = pipeline, folder, run_id, folder.read()
        self._pending = self.state.pending if self.state.pending and self.state.pending.run_id == run_id else None
        # A run for a past date takes what that date's runs took, and is published as any other.
        self.is_redo = not self._pending and _is_past(pipeline.date, self.state.date)
        self.publish_key = None if self.is_redo else self._pending.key if self._pending else secrets.token_hex(16)
        self.start_over()

    def start_over(self) -> None:
        """For each attempt on a runtime."""
        self._moved = dict(self._pending.cursors) if self._pending else {}
        self.took_nothing = not self._pending

    def check(self) -> None:
        """A cursor that does not belong to this load would pass over its rows, and a new one would take all again."""
        pipeline, state, names = self.pipeline, self.state, incremental_inputs(self.pipeline.spec.steps)
        earlier = (
            self._pending.logical_time.date() if self._pending else (own := state.runs.get(self.run_id)) and own.date
        )
        if earlier and earlier != pipeline.date:
            raise ConfigError(
                f"--run-id: '{self.run_id}' has taken rows for the date {earlier}; pass that --date, or use a new id"
            )
        given = self._deciding_parameters()
        for name in (
            sorted(given.keys() & state.parameters.keys())
            if state.cursors and not pipeline.spec.application.state
            else ()
        ):
            if given[name] != state.parameters[name]:
                raise ConfigError(
                    f"the cursors belong to a run with {name} = {state.parameters[name]}; set {STATE_PATH}, "
                    f"with ${{{name}}} in it if each value is a load of its own"
                )
        stored = {cursor.step for cursor in state.cursors.values()}
        if (gone := stored.difference(names)) and (new := set(names) - stored):
            raise ConfigError(
                f"steps.{min(new)} has no cursor and would take all rows, while '{min(gone)}' has one and is gone; "
                f"give the step that name again, or run `envelope state --reset --step {min(gone)}`"
            )

    def read(self, node: Node, step: DataStep, context: Context) -> DataFrame | Translated:
        assert step.input
        options = step.input.increments
        assert options
        before = self.state.cursors.get(node.name) or Cursor(step=node.written_name, column=options.column)
        if (before.column or "").lower() != (options.column or "").lower():
            raise RunError(
                f"its cursor is on {before.column or 'files'}; see `envelope state --reset --step {node.name}`"
            )
        source, appending = step.input.create(), self._appending(node.written_name)
        reader = (
            NewRows(context, source, options, before, self.folder, appending is not None)
            if options.column
            else NewFiles(context, source, options, before)
        )
        if self.is_redo and appending:
            context.warn(
                f"step '{node.name}': a run for a past date takes no rows, since '{appending}' would append them again"
            )
            return reader.nothing()
        if self.is_redo:
            return reader.redo()
        if self._pending and node.name in self._pending.cursors:
            return reader.repeat(self._pending.cursors[node.name])
        rows, self._moved[node.name] = reader.take()
        self.took_nothing &= reader.is_empty
        return rows

    def record(self) -> None:
        """Just before each commit."""
        pipeline, recorded = self.pipeline, self.state.pending
        if self.publish_key and not (recorded and recorded.cursors.keys() == self._moved.keys()):
            self.state.pending = PendingRange(
                key=self.publish_key,
                run_id=self.run_id,
                logical_time=pipeline.logical_time,
                parameters={
                    name: value for name, value in pipeline.request[1:] if name in pipeline.surroundings.parameters
                },
                accepted=list(pipeline.surroundings.accepted),
                cursors=self._moved,
            )
            self.folder.write(self.state)

    def move(self, published: Sequence[str]) -> None:
        """Once all is published."""
        if not self.is_redo:
            state, finished = self.state, FinishedRun(date=self.pipeline.date, published=list(published))
            state.cursors, state.pending = state.cursors | self._moved, None
            state.date, state.parameters = self.pipeline.date, self._deciding_parameters()
            state.runs = dict([*state.runs.items(), (self.run_id, finished)][-RUNS_KEPT:])
            self.folder.write(state)

    def _appending(self, source: str) -> str | None:
        steps = ((name, self.pipeline.spec.steps[name]) for name in sorted(self.pipeline.graph.fed_by(source)))
        return next(
            (n for n, s in steps if isinstance(s, DataStep) and s.planner and s.planner.emits == {Mutation.INSERT}),
            None,
        )

    def _deciding_parameters(self) -> dict[str, str]:
        """Those that steps use. A file's path is no matter, since a cursor knows each file by its own."""
        spec, steps = self.pipeline.manifest.spec, self.pipeline.spec.steps
        by_file = {
            n
            for n, s in steps.items()
            if isinstance(s, DataStep) and s.input and s.input.increments and not s.input.increments.column
        }
        paths = {f"steps.{name}.input.path" for name in by_file}
        text = json.dumps(
            [value for key, value in flatten(spec).items() if key.startswith(("steps", "config")) and key not in paths],
            default=str,
        )
        return {name: value for name, value in self.pipeline.request[1:] if f"${{{name}}}" in text}


def _is_past(day: date, latest: date | None) -> bool:
    """One run with a mistyped year must not make all later ones past."""
    tomorrow = now().date() + timedelta(1)
    return latest is not None and day < latest and not day <= tomorrow < latest
