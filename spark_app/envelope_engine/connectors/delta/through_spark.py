"""Changing a Delta table through Delta's Spark connector."""

import re
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, StructType

from envelope_engine.connectors.delta.by_file import refuse_if_append_only
from envelope_engine.connectors.delta.snapshots import TableVersion, app_id, version_of
from envelope_engine.connectors.delta.table import WORK, DeltaTableBase
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import aggregate, column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.merging import MergedTable
from envelope_engine.sdk.outputs import refuse_lost_update
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Conflict
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.delta import DeltaOutputOptions

FILLED_BY_DELTA = GENERATED, IDENTITY, DEFAULT = "delta.generationExpression", "delta.identity.start", "CURRENT_DEFAULT"
CONSTRAINT = "delta.constraints."
GUARD = Path(__file__).with_name("DeltaGuard.java")
LOST_THE_RACE = re.compile("DELTA_(CONCURRENT_|METADATA_CHANGED|PROTOCOL_CHANGED|PATH_EXISTS)")


class DeltaMerge(MergedTable, DeltaTableBase):
    """A table in HDFS, with partitions, or with features such as deletion vectors, through Delta's Spark connector."""

    def __init__(
        self, context: Context, options: DeltaOutputOptions, folder: Location, snapshot: TableVersion | None
    ) -> None:
        super().__init__(context, options, options.path)
        context.session.needs_spark("a Delta table with optional features or unusual partitions")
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
        for name, own in change.moved_from.items():
            key, stored = [own if each == name else each for each in key], stored.withColumnRenamed(name, own)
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
            if self.is_published_in(now):
                self.is_repeat = True
                return
            if self.overwrites:
                refuse_lost_update(context, self.options, lambda: now and now.version)
            depends_on_rows = self.was_read or self.guards_partitions
            if (now and now.schema) != self.schema or (
                depends_on_rows and now and before and now.version != before.version
            ):
                raise Conflict
            confirm()
            if now and self.new_schema:
                now = self._evolved(now, self.new_schema, depends_on_rows)
            if self.changes_nothing:
                return
            notes = (
                {}
                if self.is_repeatable
                else {"write.txnAppId": app_id(context.writer), "write.txnVersion": str(number)}
            )
            notes["commitInfo.userMetadata"] = self.commit_note()
            with context.session.jvm.settings({f"spark.databricks.delta.{key}": value for key, value in notes.items()}):
                self._commit(now, depends_on_rows or self.overwrites)

    def can_widen(self, old: DataType, new: DataType) -> bool:
        """Without Delta's type widening the table is rewritten, which would lose what its columns' metadata says."""
        return self._widens_in_place or not any(field.metadata for field in self.schema or ())

    @property
    def _widens_in_place(self) -> bool:
        return bool(self.snapshot and self.snapshot.properties.get("delta.enableTypeWidening", "").lower() == "true")

    def _evolved(self, now: TableVersion, schema: StructType, depends_on_rows: bool) -> TableVersion:
        """In commits of their own, which change no value."""
        session, altering = self.context.session, f"ALTER TABLE delta.{quoted(str(self.folder))}"
        as_sql = session.jvm.java_class("org.apache.spark.sql.types.DataType").fromJson
        named = [(each, ".".join(map(quoted, each.path)), as_sql(each.new.json()).sql()) for each in self.alterations]
        new = ", ".join(f"{name} {kind}" for each, name, kind in named if not each.old)
        widenings = [f"{altering} ALTER COLUMN {name} TYPE {kind}" for each, name, kind in named if each.old]
        statements = [f"{altering} ADD COLUMNS ({new})"] * bool(new) + widenings * self._widens_in_place
        for statement in statements:
            session.spark.sql(statement)
        if rewrites := bool(widenings and not self._widens_in_place):
            rows = completed(session.spark.read.format("delta").load(str(self.folder)), schema)
            writer = rows.write.format("delta").partitionBy(*self.partitioned_by).option("overwriteSchema", True)
            writer.option("partitionOverwriteMode", "static").save(str(self.folder), mode="overwrite")
        later = version_of(session, self.folder)
        if later is None or (
            (depends_on_rows or self.overwrites) and later.version != now.version + len(statements) + rewrites
        ):
            raise Conflict
        return later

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
            if now and self.slice:
                writer = guarded(self.all_rows()).write.format("delta").option("replaceWhere", self.slice)
                writer.option("partitionOverwriteMode", "static").save(str(self.folder), mode="overwrite")
            elif now:
                self.apply(f"delta.{quoted(str(self.folder))}", guarded)
            else:
                self.all_rows().write.format("delta").partitionBy(*self.partitioned_by).save(str(self.folder))
        except Exception as error:
            if LOST_THE_RACE.search(session.explain(error) or ""):
                raise Conflict from error
            raise
