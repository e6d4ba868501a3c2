"""The native runtime as a session. It needs no Java, opens no port and leaves the environment alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, StructType

from envelope_engine.errors import NeedsSpark
from envelope_engine.expressions import built_by
from envelope_engine.runtime.native import csv_files, json_files, parquet_files, writers
from envelope_engine.runtime.native.damage import check_hadoop_checksums
from envelope_engine.runtime.native.database import Database, QueryFailed, memory_limit
from envelope_engine.runtime.native.frames import Frame
from envelope_engine.runtime.native.functions import FUNCTIONS, call, lit, named
from envelope_engine.runtime.native.sql import rewrite
from envelope_engine.runtime.native.sql.engine_only import PREFIX
from envelope_engine.runtime.native.sql.tables import Table, new_alias, projection
from envelope_engine.runtime.native.sql.to_text import as_text
from envelope_engine.runtime.native.types import check_schema
from envelope_engine.runtime.session import FileOptions, FileSet, Session
from envelope_engine.storage import Location

# Each reader of a step holds its whole ancestry, so a long chain is cut to keep the cost per step level.
MAX_NESTED_QUERIES = 60


def _table_of(rows: DataFrame) -> Table:
    return cast(Frame, rows).table


class NativeSession(Session):
    runtime = "native"
    rows_type = Frame

    def __init__(self, memory: int | None = None) -> None:
        """`memory` lowers the limit, in bytes."""
        super().__init__()
        self._tables: dict[str, Table] = {}
        self._held = ExitStack()
        self.database = Database(Path(self.scratch.name), memory_limit(memory))
        self._held.callback(self.scratch.cleanup)
        self._held.callback(self.database.close)
        self._held.enter_context(built_by(FUNCTIONS))

    @property
    def spark(self) -> SparkSession:
        raise NeedsSpark("a component that uses Spark's own session")

    def _rows(self, table: Table) -> DataFrame:
        return cast(DataFrame, Frame(self.database, table))

    def needs_spark(self, what: str) -> None:
        raise NeedsSpark(what)

    def load_connector(self, name: str) -> None:
        raise NeedsSpark(f"the {name} connector")

    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        if files.partitions or not files.paths:
            raise NeedsSpark("a partitioned or empty folder")
        check_hadoop_checksums(files.paths)
        if file_format == "parquet":
            return self._rows(parquet_files.read(self.database, files.paths))
        if file_format == "json":
            if options["multiLine"]:
                raise NeedsSpark("JSON that is not one object a line")
            return self._rows(json_files.read(self.database, files.paths, schema))
        assert schema is not None
        if files.has_regular_rows:
            return self._rows(csv_files.read_regular(self.database, files.paths, schema, options))
        return self.from_batches(schema, csv_files.batches(files.paths, schema, options))

    def usual_value(self, text: Column, kind: DataType) -> Column:
        return cast(Column, call(f"{PREFIX}USUAL_VALUE", text, lit(None).cast(kind)))

    def read_parquet(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        check_hadoop_checksums(files)
        return self._rows(parquet_files.read_table(self.database, files, schema, names_files=False))

    def write_parquet(self, rows: DataFrame, folder: Location) -> None:
        writers.write_table_files(self.database, _table_of(rows), folder)

    def files_with_rows(
        self, files: Sequence[Location], schema: StructType, narrow: Callable[[DataFrame], DataFrame]
    ) -> list[Location]:
        rows = cast(Frame, narrow(self._rows(parquet_files.read_table(self.database, files, schema, names_files=True))))
        found = {address for [address] in rows.select(named(parquet_files.FILE)).distinct().collect()}
        by_address = {self.database.address(file): file for file in files}
        return [by_address[address] for address in sorted(found)]

    def batches(self, rows: DataFrame) -> Iterator[Any]:
        check_schema(rows.schema)
        table, schema = _table_of(rows), to_arrow_schema(rows.schema.toNullable())
        for batch in self.database.batches(table.select(projection(value.sql for value in table.values("r")))):
            yield batch.rename_columns(schema.names).cast(schema)

    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        return writers.write(self.database, _table_of(rows), file_format, folder, options)

    def sql(self, query: str) -> DataFrame:
        return self._rows(rewrite(query, self._tables))

    def register(self, name: str, rows: DataFrame) -> None:
        check_schema(rows.schema)
        self._tables[name.lower()] = _table_of(rows)

    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        table, name = _table_of(rows), f"pinned_{new_alias()}"
        self.database.rows(f"CREATE TABLE {name} AS {table.text}")
        return self._rows(replace(table, text=f"FROM {name}", is_costly=False, has_one_row=False))

    def varies(self, rows: DataFrame) -> bool:
        return False  # No query that varies is on the allow-list.

    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        table = _table_of(rows)
        return (uses > 1 and table.is_costly) or table.text.count("SELECT ") > MAX_NESTED_QUERIES

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        table = _table_of(rows).first(limit) if limit else _table_of(rows)
        for batch in self.database.batches(table.select(projection(map(as_text, table.values("r"))))):
            yield from zip(*(values.to_pylist() for values in batch.columns), strict=True)

    def explain(self, error: Exception) -> str | None:
        return str(error) if isinstance(error, QueryFailed) else None

    def cancel(self) -> None:
        self.database.interrupt()

    def close(self) -> None:
        self._held.close()
