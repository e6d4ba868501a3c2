"""Pinned rows as tables in DuckDB."""

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.frames import relation_of, rows_of
from envelope_engine.runtime.native.sql.rules import READS_THE_CLOCK, VARIES
from envelope_engine.runtime.native.sql.tables import new_alias
from envelope_engine.runtime.pinning import Pinning

# Each reader of a step holds its whole ancestry, so a long chain is cut to keep the cost per step level.
MAX_NESTED_QUERIES = 60


class NativePinning(Pinning):
    def __init__(self, database: Database) -> None:
        self.database = database

    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        table, name = relation_of(rows), f"pinned_{new_alias()}"
        if table.text in self.database.settled:
            return rows
        self.database.rows(f"CREATE TABLE {name} AS {table.text}")
        return rows_of(self.database, replace(table, text=f"FROM {name}", is_costly=False, has_one_row=False))

    def count_in_passing(self, rows: DataFrame, condition: Column) -> tuple[DataFrame, Callable[[], int]]:
        """A query cannot count on the side, and keeping the rows costs less than translating them twice."""
        return super().count_in_passing(self.pin(rows), condition)

    def varies(self, rows: DataFrame) -> bool:
        return any(mark in relation_of(rows).text for mark in (VARIES, READS_THE_CLOCK))

    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        table = relation_of(rows)
        return (uses > 1 and table.is_costly) or table.text.count("SELECT ") > MAX_NESTED_QUERIES
