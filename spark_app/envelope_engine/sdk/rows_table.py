"""Rows that stand for a table, so that a plan can be made with no store."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import with_key_in
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Table


class RowsTable(Table):
    moves_keys = True

    def __init__(self, context: Context, rows: DataFrame | None) -> None:
        """Without rows, it is a table that does not exist yet."""
        self.context = context
        if rows is not None:
            self.rows_held, self.schema = rows, rows.schema.toNullable()

    def matching(self, keys: DataFrame) -> DataFrame:
        return with_key_in(self.rows_held, keys)

    def every_row(self, names: Sequence[str]) -> DataFrame:
        return self.rows_held.select(*map(column, names))

    def open_memory(self) -> Table:
        return RowsTable(self.context, None)

    def stage(self, changes: Sequence[Change]) -> None:
        raise NotImplementedError

    def publish(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """It holds nothing."""
