"""The `delta` output."""

import re
from pathlib import Path

from pyspark.sql import DataFrame

from envelope_engine.connectors.delta.by_file import WORK, DeltaFiles, refuse_if_append_only, remove_abandoned
from envelope_engine.connectors.delta.receipts import WithDeltaReceipts
from envelope_engine.connectors.delta.snapshots import Snapshot, TableVersion, app_id, version_of
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import aggregate, column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders import ownership
from envelope_engine.sdk.merging import MergedTable
from envelope_engine.sdk.outputs import refuse_lost_update
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Conflict, Table, TableOutput
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.delta import DeltaOutputOptions

FILLED_BY_DELTA = GENERATED, IDENTITY, DEFAULT = "delta.generationExpression", "delta.identity.start", "CURRENT_DEFAULT"
CONSTRAINT = "delta.constraints."
GUARD = Path(__file__).with_name("DeltaGuard.java")
LOST_THE_RACE = re.compile("DELTA_(CONCURRENT_|METADATA_CHANGED|PROTOCOL_CHANGED|PATH_EXISTS)")


class DeltaOutput(TableOutput[DeltaOutputOptions]):
    def repair(self, context: Context) -> None:
        remove_abandoned(context.storage.absolute(self.options.path))

    def version(self, context: Context) -> object:
        snapshot = version_of(context.session, context.storage.absolute(self.options.path))
        return snapshot and snapshot.version

    def open(self, context: Context) -> Table:
        folder = context.storage.absolute(self.options.path)
        snapshot = version_of(context.session, folder)
        if snapshot is None:
            ownership.refuse_inside_a_table(folder.parent)
        if snapshot is None and folder.exists():
            names = folder.entries() if folder.is_dir() else [folder.name]
            is_foreign = (not name.startswith(("_", ".", "envelope-")) and "=" not in name for name in names)
            if "_SUCCESS" in names or any(is_foreign):
                raise RunError(f"{self.options.path} holds files but no Delta table; choose an empty folder")
        goes_by_file = not (self.options.partition_by or folder.needs_jvm)
        if goes_by_file and (snapshot is None or (isinstance(snapshot, Snapshot) and snapshot.is_plain)):
            return DeltaFiles(context, self.options, folder, snapshot)
        return DeltaMerge(context, self.options, folder, snapshot)


class DeltaMerge(MergedTable, WithDeltaReceipts):
    """A table in HDFS, with partitions, or with features such as deletion vectors, through Delta's Spark connector."""

    def __init__(
        self, context: Context, options: DeltaOutputOptions, folder: Location, snapshot: TableVersion | None
    ) -> None:
        super().__init__(context, options, options.path)
        context.session.needs_spark("a Delta table with partitions or optional features")
        context.session.load_connector("delta")
        self.options, self.folder, self.snapshot = options, folder, snapshot
        if snapshot:
            self.schema, self.partitioned_by = snapshot.schema, snapshot.partition_columns
            self.automatic = {f.name for f in snapshot.schema if f.metadata.keys() & FILLED_BY_DELTA}

    def stored_rows(self) -> DataFrame:
        assert self.snapshot
        return self.snapshot.read(self.context.session)

    def with_computed(self, rows: DataFrame) -> DataFrame:
        lacking = [field for field in self.schema or () if field.name not in rows.columns]
        for field in sorted(lacking, key=lambda field: GENERATED in field.metadata):
            expression = field.metadata.get(GENERATED) or field.metadata.get(DEFAULT) or field.metadata.get(IDENTITY)
            rows = rows.withColumn(field.name, F.expr(str(expression or "NULL")).cast(field.dataType))
        return rows

    def _resulting_rows(self, change: Change) -> DataFrame:
        """An update keeps the stored values of the columns that the step lacks."""
        kept = [f.name for f in self.schema or () if f.name not in change.rows.columns and GENERATED not in f.metadata]
        if not (kept and change.mutation in (Mutation.UPDATE, Mutation.UPSERT)):
            return self.with_computed(change.rows)
        key, stored = list(change.key), self.stored_rows().select(*map(column, [*change.key, *kept]))
        updated, new = change.rows.join(stored, key), change.rows.join(stored, key, "left_anti")
        return self.with_computed(updated).unionByName(self.with_computed(new))

    def verify(self) -> None:
        if self.snapshot is None:
            return
        if self.overwrites:
            now = version_of(self.context.session, self.folder)
            refuse_lost_update(self.context, self.options, lambda: now and now.version)
            self.refuse_dropping()
        if self.replaces != "nothing" and not self.changes_nothing:
            refuse_if_append_only(self.snapshot)
        rules = {
            f"constraint {name.removeprefix(CONSTRAINT)}": rule
            for name, rule in self.snapshot.properties.items()
            if name.startswith(CONSTRAINT)
        }
        generated = (field for field in self.snapshot.schema if GENERATED in field.metadata)
        rules |= {f"column {f.name}": f"{quoted(f.name)} <=> ({f.metadata[GENERATED]})" for f in generated}
        for change in self.changes if rules else ():
            if change.mutation is not Mutation.DELETE:
                # Delta takes null for a failure too.
                counts = [(F.count_if, ~F.expr(rule).eqNullSafe(True)) for rule in rules.values()]
                for name, count in zip(rules, aggregate(self._resulting_rows(change), counts), strict=True):
                    if count:
                        raise RunError(f"{count:,} row(s) violate the table's {name} ({rules[name]})")

    def publish(self) -> None:
        context, before, number = self.context, self.snapshot, self.number(self.context)
        with (self.folder / WORK / "publish.lock").locked() as confirm:
            now = version_of(context.session, self.folder)
            if now and now.has_published(context.writer, number):
                self.is_repeat = True
                return
            if self.overwrites:
                refuse_lost_update(context, self.options, lambda: now and now.version)
            depends_on_rows = self.was_read or self.guards_partitions
            if (now and now.schema) != self.schema or (
                depends_on_rows and now and before and now.version != before.version
            ):
                raise Conflict
            if self.changes_nothing:
                return
            confirm()
            notes = {"write.txnAppId": app_id(context.writer), "write.txnVersion": str(number)}
            notes["commitInfo.userMetadata"] = self.commit_note()
            with context.session.jvm.settings({f"spark.databricks.delta.{key}": value for key, value in notes.items()}):
                self._commit(now, depends_on_rows or self.overwrites)

    def _commit(self, now: TableVersion | None, is_guarded: bool) -> None:
        session = self.context.session
        session.load_connector("delta")

        def guarded(rows: DataFrame) -> DataFrame:
            if not (now and is_guarded):
                return rows
            next_commit = self.folder / "_delta_log" / f"{now.version + 1:020}.json"
            settings = session.jvm.session.sessionState().newHadoopConf()
            guard = session.jvm.own_class("delta", GUARD)(str(next_commit), settings)
            # With no rows there might be no partition, and so no check.
            return session.jvm.map_partitions(rows if self.rows else rows.repartition(1), guard, rows.schema)

        try:
            if now:
                self.apply(f"delta.{quoted(str(self.folder))}", guarded)
            else:
                self.all_rows().write.format("delta").partitionBy(*self.partitioned_by).save(str(self.folder))
        except Exception as error:
            if LOST_THE_RACE.search(session.explain(error) or ""):
                raise Conflict from error
            raise
