"""Rows from the steps' own inputs and derivers."""

from dataclasses import replace
from functools import partial
from typing import cast

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.roles import Sources
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.engine.graph.used_columns import used_among
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.model.steps import DataStep


class OwnSources:
    """Each step gets its rows as its options say, once the load checks on its files have passed."""

    def __init__(self, state: GraphState, incremental: Sources | None = None, spares_columns: bool = False) -> None:
        """Without `incremental`, such an input gives all its rows. `spares_columns` if only steps see the rows."""
        self.state, self._incremental, self._spares_columns = state, incremental, spares_columns

    def read(self, node: Node, step: DataStep, context: Context) -> DataFrame | Translated:
        self.state.gate.check_files(context)
        if step.input:
            self.state.pipeline.require_login(f"steps.{node.written_name}.input")
            self.state.gate.check_files_behind(context, self.state.graph.as_it_stands)
            if step.input.increments and self._incremental:
                return checked(self._incremental.read(node, step, context), context)
            if self._spares_columns:
                context = replace(context, uses_columns=partial(used_among, self.state.pipeline, node.name))
            return checked(step.input.create().read(context), context)
        assert step.deriver
        return checked(step.deriver.create().derive(context), context)


def checked(made: object, context: Context) -> DataFrame | Translated:
    """A plugin may give anything."""
    if not isinstance(made, (context.session.rows_type, Translated)):
        raise RunError(f"its source gave {type(made).__name__} instead of a DataFrame")
    return cast(DataFrame | Translated, made)
