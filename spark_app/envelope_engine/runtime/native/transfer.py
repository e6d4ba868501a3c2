"""Rows from DuckDB to Python."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from envelope_engine.runtime.file_access import FileAccess
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.frames import relation_of
from envelope_engine.runtime.native.sql.tables import projection
from envelope_engine.runtime.native.sql.to_text import as_text
from envelope_engine.runtime.native.types import check_types
from envelope_engine.runtime.transfer import RowTransfer


class NativeTransfer(RowTransfer):
    def __init__(self, files: FileAccess, database: Database) -> None:
        super().__init__(files)
        self.database = database

    def batches(self, rows: DataFrame) -> Iterator[Any]:
        check_types(rows.schema)
        table, schema = relation_of(rows), to_arrow_schema(rows.schema.toNullable())
        for batch in self.database.batches(table.select(projection(value.sql for value in table.values("r")))):
            yield batch.rename_columns(schema.names).cast(schema)

    def fingerprint(self, rows: DataFrame) -> tuple[object, ...]:
        table = relation_of(rows).unsorted()
        return self.database.rows(f"SELECT count(*), sum(hash(r)) FROM ({table.text}) AS r")[0]

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        table = relation_of(rows).first(limit) if limit else relation_of(rows)
        for batch in self.database.batches(table.select(projection(map(as_text, table.values("r"))))):
            yield from zip(*(values.to_pylist() for values in batch.columns), strict=True)
