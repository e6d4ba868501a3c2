"""Reading and writing files on the native runtime."""

from collections.abc import Callable, Sequence
from typing import cast

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType, StructType

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileAccess, FileOptions, FileSet
from envelope_engine.runtime.native import csv_files, json_files, parquet_files, writers
from envelope_engine.runtime.native.damage import check_hadoop_checksums
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.frames import Frame, relation_of, rows_of
from envelope_engine.runtime.native.functions import call, lit, named
from envelope_engine.runtime.native.sql.engine_only import PREFIX
from envelope_engine.runtime.native.transfer import NativeTransfer


class NativeFileAccess(FileAccess):
    def __init__(self, database: Database) -> None:
        super().__init__(database.scratch)
        self.database = database

    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        if files.partitions or not files.paths:
            raise NeedsSpark("a partitioned or empty folder")
        check_hadoop_checksums(files.paths)
        if file_format == "parquet":
            return rows_of(self.database, parquet_files.read(self.database, files.paths))
        if file_format == "json":
            if options["multiLine"]:
                raise NeedsSpark("JSON that is not one object a line")
            return rows_of(self.database, json_files.read(self.database, files.paths, schema))
        assert schema is not None
        if files.has_regular_rows:
            return rows_of(self.database, csv_files.read_regular(self.database, files.paths, schema, options))
        return NativeTransfer(self, self.database).from_batches(schema, csv_files.batches(files.paths, schema, options))

    def usual_value(self, text: Column, kind: DataType) -> Column:
        return cast(Column, call(f"{PREFIX}USUAL_VALUE", text, lit(None).cast(kind)))

    def read_parquet(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        check_hadoop_checksums(files)
        return rows_of(self.database, parquet_files.read_table(self.database, files, schema, names_files=False))

    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        return writers.write(self.database, relation_of(rows), file_format, folder, options)

    def write_parquet(self, rows: DataFrame, folder: Location, files: int | None = None) -> None:
        writers.write_table_files(self.database, relation_of(rows), folder)

    def holding_rows(
        self, files: Sequence[Location], schema: StructType, narrow: Callable[[DataFrame], DataFrame]
    ) -> list[Location]:
        rows = cast(
            Frame,
            narrow(rows_of(self.database, parquet_files.read_table(self.database, files, schema, names_files=True))),
        )
        found = {address for [address] in rows.select(named(parquet_files.FILE)).distinct().collect()}
        by_address = {self.database.address(file): file for file in files}
        return [by_address[address] for address in sorted(found)]
