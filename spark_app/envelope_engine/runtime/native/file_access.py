"""Reading and writing files on the native runtime."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType, StructField, StructType

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FieldIds, FileAccess, FileOptions, FileSet
from envelope_engine.runtime.native import csv_files, json_files, parquet_files, partitions, text_lines, writers
from envelope_engine.runtime.native.damage import check_hadoop_checksums
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.files import FILE, unpacked_copies
from envelope_engine.runtime.native.frames import Frame, relation_of, rows_of
from envelope_engine.runtime.native.functions import call, lit, named
from envelope_engine.runtime.native.sql.engine_only import PREFIX
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.transfer import NativeTransfer
from envelope_engine.runtime.native.types import STRING, check_schema

LINES = StructType([StructField("value", STRING)])


class NativeFileAccess(FileAccess):
    has_table_partitions = has_field_ids = True

    def __init__(self, database: Database, overwrites_dynamically: bool) -> None:
        super().__init__(database.scratch)
        self.database, self._overwrites_dynamically = database, overwrites_dynamically
        self._copies: dict[Location, Location] = {}

    @property
    def overwrites_dynamically(self) -> bool:
        return self._overwrites_dynamically

    def unpack(self, files: FileSet) -> None:
        self._copies |= unpacked_copies(files, self.new_folder())

    def unpacked(self, path: Location) -> Location:
        return self._copies.get(path, path)

    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        if not files.paths:
            raise NeedsSpark("an empty folder")
        check_hadoop_checksums(files.paths)
        keys = partitions.columns_of(files, schema)
        schema = schema and StructType([field for field in schema if field.name not in files.partitions])
        if file_format != "parquet":
            self.unpack(replace(files, paths=[path for path in files.paths if path not in self._copies]))
            files = replace(files, paths=list(map(self.unpacked, files.paths)))
        table = self._read(file_format, files, schema, options)
        if keys:
            table = partitions.with_columns(table, keys)
            check_schema(table.schema)
        return rows_of(self.database, table)

    def _read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> Relation:
        names_files = bool(files.partitions)
        if file_format == "parquet":
            return parquet_files.read(self.database, files.paths, names_files)
        if file_format == "json":
            if options.keys() & {"dateFormat", "timestampFormat"}:
                raise NeedsSpark("JSON with its own pattern for dates or times")
            lines = json_files.as_lines(self.database, files, self.new_folder()) if options["multiLine"] else files
            return json_files.read(self.database, lines.paths, schema, names_files)
        if schema and files.has_regular_rows:
            if mark := str(options["comment"]):
                files = csv_files.without_comments(files, mark, self.new_folder())
            return csv_files.read_regular(self.database, files.paths, schema, options, names_files)
        if not schema and text_lines.are_plain(files.paths):
            return csv_files.read_regular(self.database, files.paths, LINES, text_lines.AS_CSV, names_files)
        if names_files:
            raise NeedsSpark("partitions of text or CSV with unusual rows")
        batches = csv_files.batches(files.paths, schema, options) if schema else text_lines.batches(files.paths)
        return relation_of(NativeTransfer(self, self.database).from_batches(schema or LINES, batches))

    def usual_value(self, text: Column, kind: DataType) -> Column:
        return cast(Column, call(f"{PREFIX}USUAL_VALUE", text, lit(None).cast(kind)))

    def read_parquet(
        self, files: Sequence[Location], schema: StructType, partition_by: Sequence[str] = ()
    ) -> DataFrame:
        check_hadoop_checksums(files)
        return self._of_a_table(files, schema, partition_by, names_files=False)

    def _of_a_table(
        self, files: Sequence[Location], schema: StructType, partition_by: Sequence[str], names_files: bool
    ) -> DataFrame:
        table = parquet_files.read_table(self.database, files, schema, names_files or bool(partition_by))
        if not partition_by:
            return rows_of(self.database, table)
        stored = [named(name) for name in table.schema.names[: len(schema) + names_files] if name not in partition_by]
        rows = Frame(self.database, table).select(*stored, named(FILE).alias("path"))
        rows = Frame(self.database, partitions.with_columns(rows.table, [schema[name] for name in partition_by]))
        return rows_of(self.database, rows.select(*map(named, [*schema.names, *[FILE] * names_files])).table)

    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        return writers.write(self.database, relation_of(rows), file_format, folder, options, partition_by)

    def write_parquet(
        self, rows: DataFrame, folder: Location, files: int | None = None, partition_by: Sequence[str] = ()
    ) -> None:
        writers.write_table_files(self.database, relation_of(rows), folder, partition_by)

    def read_by_field_id(self, files: Sequence[Location], schema: StructType, ids: FieldIds) -> DataFrame:
        check_hadoop_checksums(files)
        return rows_of(self.database, parquet_files.read_by_field_id(self.database, files, schema, ids))

    def write_with_field_ids(
        self, rows: DataFrame, folder: Location, partition_by: Sequence[str], ids: FieldIds
    ) -> None:
        writers.write_table_files(self.database, relation_of(rows), folder, partition_by, ids)

    def holding_rows(
        self,
        files: Sequence[Location],
        schema: StructType,
        narrow: Callable[[DataFrame], DataFrame],
        partition_by: Sequence[str] = (),
    ) -> list[Location]:
        rows = cast(Frame, narrow(self._of_a_table(files, schema, partition_by, names_files=True)))
        found = {address for [address] in rows.select(named(FILE)).distinct().collect()}
        by_address = {self.database.address(file): file for file in files}
        return [by_address[address] for address in sorted(found)]
