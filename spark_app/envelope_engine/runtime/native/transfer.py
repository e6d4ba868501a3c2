"""Rows from DuckDB to Python."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from envelope_engine.runtime.file_access import FileAccess
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.frames import relation_of, rows_of
from envelope_engine.runtime.native.sql.rules import unproven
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
        text = self.database.settled.get(table.text, table.text)
        return self.database.rows(f"SELECT count(*), sum(hash(r)) FROM ({text}) AS r")[0]

    def from_some_columns(self, schema: StructType, is_given: Sequence[bool], batches: Iterable[Any]) -> DataFrame:
        given = relation_of(self.from_batches(StructType(list(compress(schema, is_given))), batches))
        values = (value.sql for value in given.values("r"))
        columns = (
            next(values) if is_there else unproven(f"the unread column '{field.name}'", field.dataType)
            for field, is_there in zip(schema, is_given, strict=True)
        )
        whole = replace(given, text=given.select(projection(columns)), schema=schema)
        self.database.settled[whole.text] = given.text
        return rows_of(self.database, whole)

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        table = relation_of(rows).first(limit) if limit else relation_of(rows)
        for batch in self.database.batches(table.select(projection(map(as_text, table.values("r"))))):
            yield from zip(*(values.to_pylist() for values in batch.columns), strict=True)
