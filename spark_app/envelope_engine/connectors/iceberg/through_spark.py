"""Changing an Iceberg table through its Spark connector.

What depends on the table's rows is written to a branch that starts at the snapshot that was read. Iceberg then moves
`main` there in one commit, and refuses if another writer has moved it meanwhile.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType, DecimalType, StructType

from envelope_engine.connectors.iceberg import catalog as iceberg
from envelope_engine.connectors.iceberg import upkeep
from envelope_engine.connectors.iceberg.publishes import WRITER, Publish, publishes
from envelope_engine.connectors.iceberg.table import PUBLISH_LOCK, WORK, IcebergTableBase
from envelope_engine.core.quoting import qualified, quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.merging import MergedTable
from envelope_engine.sdk.outputs import refuse_lost_update
from envelope_engine.sdk.tables import MEMORY, Conflict
from envelope_engine.spec.options.stores.iceberg import IcebergOutputOptions

BRANCH = "envelope_staging_"
BRANCH_LIFE_MILLIS = 86_400_000


class IcebergMerge(MergedTable, IcebergTableBase):
    def __init__(self, context: Context, options: IcebergOutputOptions) -> None:
        super().__init__(context, options, options.path or options.table or "")
        self.options = options
        self.name = iceberg.name_in_spark(context, options)
        self.table = iceberg.load(context, self.name)
        self.snapshot = iceberg.snapshot_of(self.table)
        if self.table:
            self._schema_id = self.table.schema().schemaId()
            self.schema = context.spark.table(self.name).schema
            self.partitioned_by = [field.name() for field in self.table.spec().fields()]
            self.primary_key = sorted(self.table.schema().identifierFieldNames())

    def stored_rows(self) -> DataFrame:
        return iceberg.read(self.context, self.name, self.table)

    def can_widen(self, old: DataType, new: DataType) -> bool:
        return not (isinstance(old, DecimalType) and isinstance(new, DecimalType)) or old.scale == new.scale

    def open_memory(self) -> "IcebergMerge":
        path, name = self.options.path, self.options.table
        own = {"path": f"{path.rstrip('/')}/_{MEMORY}"} if path else {"table": _with_suffix(name or "", f"_{MEMORY}")}
        return IcebergMerge(self.context, IcebergOutputOptions.model_construct(None, type="iceberg", **own))

    def _locked(self, name: str) -> AbstractContextManager[object]:
        """Without a catalog, a commit is a rename, which may replace another writer's."""
        path = self.options.path
        return (self.context.storage.absolute(path) / WORK / name).locked() if path else nullcontext()

    def exclusive(self) -> AbstractContextManager[object]:
        return self._locked("memory.lock")

    def check_unchanged(self) -> None:
        now = iceberg.load(self.context, self.name)
        if (bool(now), iceberg.snapshot_of(now)) != (bool(self.table), self.snapshot):
            raise Conflict

    def drop(self) -> None:
        if self.options.path:
            self.context.storage.absolute(self.options.path).remove_tree()
        else:
            self.context.spark.sql(f"DROP TABLE {self.name} PURGE")

    def keep_up(self, retention: timedelta) -> str:
        with self._locked(PUBLISH_LOCK):
            return upkeep.keep_up(self.context, self.name, iceberg.load(self.context, self.name), retention)

    def partition_values(self) -> Mapping[str, Column]:
        """A bucket is no part of the data that anyone names, so it is left out."""
        catalog = self.context.session.jvm.java_class("org.apache.iceberg.spark.Spark3Util").catalogAndIdentifier(
            self.context.session.jvm.session, self.name
        )
        values = {}
        for field in self.table.spec().fields():
            source = qualified(self.table.schema().findColumnName(field.sourceId()))
            kind, _, width = field.transform().toString().rstrip("]").partition("[")
            call = f"truncate({width}, {source})" if width else f"{kind}s({source})"
            if kind not in ("bucket", "void"):
                function = f"{quoted(catalog.catalog().name())}.system.{call}"
                values[field.name()] = F.expr(source if kind == "identity" else function)
        return values

    def publishes(self) -> list[Publish]:
        return publishes(self.context, self.name, self.table)

    def verify(self) -> None:
        if self.overwrites:
            now = iceberg.snapshot_of(iceberg.load(self.context, self.name))
            refuse_lost_update(self.context, self.options, lambda: now)
            self.refuse_dropping()

    def publish(self) -> None:
        context, path = self.context, self.options.path
        with self._locked(PUBLISH_LOCK):
            now = iceberg.load(context, self.name)
            if now and path:
                for name in [name for name in now.refs() if name.startswith(BRANCH)]:
                    _drop_branch(now, name)
            self.is_repeat = context.attempt.may_repeat and self.is_published_among(publishes(context, self.name, now))
            if self.is_repeat:
                return
            if self.overwrites:
                refuse_lost_update(context, self.options, lambda: iceberg.snapshot_of(now))
            if bool(now) != bool(self.table) or (now and now.schema().schemaId() != self._schema_id):
                raise Conflict
            if (self.was_read or self.guards_partitions) and iceberg.snapshot_of(now) != self.snapshot:
                raise Conflict
            if self.new_schema:
                self._evolve(now, self.new_schema)
            if self.changes_nothing:
                return
            notes = {f"spark.sql.iceberg.snapshot-property.{k}": v for k, v in self.snapshot_notes().items()}
            with context.session.jvm.settings(notes), self._yielding_to_other_writers():
                self._commit(now)

    @contextmanager
    def _yielding_to_other_writers(self) -> Iterator[None]:
        """A catalog refuses a commit that another has overtaken since the last look, in words of its own."""
        try:
            yield
        except Exception as error:
            now = iceberg.load(self.context, self.name)
            has_moved = (bool(now), iceberg.snapshot_of(now)) != (bool(self.table), self.snapshot)
            depends_on_it = self.table is None or self.was_read or self.overwrites
            if has_moved and depends_on_it and not self.is_published_among(publishes(self.context, self.name, now)):
                raise Conflict from error
            raise

    def _evolve(self, table: Any, schema: StructType) -> None:
        java_class = self.context.session.jvm.java_class
        wanted = java_class("org.apache.spark.sql.types.DataType").fromJson(schema.json())
        converted = java_class("org.apache.iceberg.spark.SparkSchemaUtil").convert(wanted)
        table.updateSchema().unionByNameWith(converted).commit()
        self.context.spark.catalog.refreshTable(self.name)

    def _commit(self, table: Any) -> None:
        if table is None:
            writer = self.all_rows().writeTo(self.name).using("iceberg")
            (writer.partitionedBy(*map(column, self.partitioned_by)) if self.partitioned_by else writer).create()
        elif self.was_read or self.overwrites:
            self._through_branch(table)
        else:
            self.apply(self.name)

    def _through_branch(self, table: Any) -> None:
        branch, start = BRANCH + secrets.token_hex(6), iceberg.snapshot_of(table)
        creating = table.manageSnapshots()
        creating.createBranch(branch, *([] if start is None else [start]))
        creating.setMaxRefAgeMs(branch, BRANCH_LIFE_MILLIS).commit()
        try:
            name = f"{self.name}.{quoted(f'branch_{branch}')}"
            if self.slice:
                self.context.spark.sql(f"DELETE FROM {name} WHERE ({self.slice}\n)")
            self.apply(name)
            table.refresh()
            if iceberg.snapshot_of(table) != start:
                raise Conflict
            table.manageSnapshots().fastForwardBranch("main", branch).removeBranch(branch).commit()
        finally:
            table.refresh()
            if branch in table.refs():
                _drop_branch(table, branch)


def _with_suffix(name: str, suffix: str) -> str:
    return f"{name[:-1]}{suffix}`" if name.endswith("`") else name + suffix


def _drop_branch(table: Any, name: str) -> None:
    """With its snapshot and that one's files, unless they were published."""
    head = table.snapshot(name)
    table.manageSnapshots().removeBranch(name).commit()
    published = {entry.snapshotId() for entry in table.history()}
    if WRITER in head.summary() and head.snapshotId() not in published:
        # No time is older than this, so no other snapshot expires.
        table.expireSnapshots().expireOlderThan(0).expireSnapshotId(head.snapshotId()).commit()
