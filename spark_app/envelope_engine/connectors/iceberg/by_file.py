"""Appending to an Iceberg table without Spark: new data files are staged, and one snapshot adds them."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.table.metadata import TableMetadata, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import IdentityTransform
from pyspark.sql import DataFrame

from envelope_engine.connectors.iceberg.data_files import write_data_files
from envelope_engine.connectors.iceberg.folders import TableFolder, TableVersion
from envelope_engine.connectors.iceberg.publishes import Publish
from envelope_engine.connectors.iceberg.schemas import iceberg_schema, spark_schema
from envelope_engine.connectors.iceberg.table import IcebergTableBase
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.sdk.columns import column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import with_key_in
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.partitions import check_partitioning
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Conflict
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.iceberg import IcebergOutputOptions

# The `write.` properties that leave it to the writer how an append's files look and where they lie.
HARMLESS_PROPERTIES = (
    *("write.parquet.", "write.target-file-size-bytes", "write.distribution-mode"),
    *("write.delete.", "write.update.", "write.merge."),
)


class IcebergAppend(IcebergTableBase):
    def __init__(self, context: Context, options: IcebergOutputOptions, folder: TableFolder) -> None:
        self.context, self.options, self.folder = context, options, folder
        self.location, self.version = options.path or "", folder.latest()
        if self.version:
            self.schema = spark_schema(self.version.metadata.schema())
        self._staging = folder.location / "data" / f"envelope-{secrets.token_hex(8)}"
        self._added: list[DataFile] = []
        self._was_read = self._may_be_committed = False

    def matching(self, keys: DataFrame) -> DataFrame:
        assert self.schema
        return with_key_in(self.every_row(self.schema.names), keys)

    def every_row(self, names: Sequence[str]) -> DataFrame:
        assert self.version
        self._was_read = True
        return self.folder.read(self.version).select(*map(column, names))

    def publishes(self) -> list[Publish]:
        return self.version.publishes() if self.version else []

    def stage(self, changes: Sequence[Change]) -> None:
        if self.new_schema or any(change.mutation is not Mutation.INSERT for change in changes):
            raise NeedsSpark("new columns in an Iceberg table, or other changes than an append")
        self._planned = planned = self.version.metadata if self.version else self._new_table(changes[0].rows)
        self._check(planned)
        if self.version and self.options.partition_by:
            check_partitioning(self.options, [field.name for field in planned.spec().fields])
        schema = spark_schema(planned.schema())
        rows = reduce(lambda one, other: one.union(other), (completed(change.rows, schema) for change in changes))
        self._added = write_data_files(self.context.session.files, rows, planned, self._staging)
        self.rows = sum(file.record_count for file in self._added)

    def _new_table(self, rows: DataFrame) -> TableMetadata:
        schema = iceberg_schema(rows.schema)
        ids = {field.name: field.field_id for field in schema.fields}
        partitions = (
            PartitionField(ids[name], number, IdentityTransform(), name)
            for number, name in enumerate(find_names(rows, self.options.partition_by), PARTITION_FIELD_ID_START)
        )
        return new_table_metadata(schema, PartitionSpec(*partitions), UNSORTED_SORT_ORDER, str(self.folder.location))

    def _check(self, table: TableMetadata) -> None:
        for name in table.properties:
            if name.startswith(("write.", "encryption.")) and not name.startswith(HARMLESS_PROPERTIES):
                raise NeedsSpark(f"an Iceberg table that sets {name}")
        if table.format_version < 2 or self.folder.io.locate(table.location) != self.folder.location:
            raise NeedsSpark("an Iceberg table of format version 1, or one that was moved")
        schema = spark_schema(table.schema())
        if any(field.dataType != free.dataType for field, free in zip(schema, schema.toNullable(), strict=True)):
            raise NeedsSpark("an Iceberg table that requires a nested value")

    def publish(self) -> None:
        with self.folder.locked() as confirm:
            now = self.folder.latest()
            self.is_repeat = bool(now and self.context.attempt.may_repeat and self.is_published_among(now.publishes()))
            if self.is_repeat:
                return
            if not self._still_fits(now):
                raise Conflict
            if now and not self._added:
                return
            confirm()
            self._may_be_committed = True
            self.folder.append(now or TableVersion(0, self._planned, ""), self._added, self.snapshot_notes())

    def _still_fits(self, now: TableVersion | None) -> bool:
        if now is None or self.version is None:
            return now is self.version
        if self._was_read and now.snapshot_id != self.version.snapshot_id:
            return False
        shape = ("table_uuid", "format_version", "current_schema_id", "default_spec_id")
        return all(getattr(now.metadata, name) == getattr(self._planned, name) for name in shape)

    def close(self) -> None:
        if not (self._may_be_committed and self._added) and not self._staging.is_read_only:
            with suppress(OSError):
                self._staging.remove_tree()
                for folder in (self._staging.parent, self.folder.location) if self.version is None else ():
                    folder.remove_if_empty()
