"""The `delta` output."""

from pyspark.sql import DataFrame

from envelope_engine import storage
from envelope_engine.columns import quoted
from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.hdfs import HdfsPath
from envelope_engine.outputs.base import refuse_lost_update
from envelope_engine.outputs.delta_files import WORK, DeltaFiles, remove_abandoned
from envelope_engine.outputs.locks import locked
from envelope_engine.outputs.merging import MergedTable, with_keys
from envelope_engine.outputs.tables import Conflict, Table, TableOutput
from envelope_engine.spec.options.tables import DeltaOutputOptions
from envelope_engine.storage import Location
from envelope_engine.stores.delta import Snapshot, TableVersion, app_id, version_of

FILLED_BY_DELTA = ("delta.generationExpression", "delta.identity.start", "CURRENT_DEFAULT")


class DeltaOutput(TableOutput[DeltaOutputOptions]):
    def repair(self) -> None:
        remove_abandoned(storage.absolute(self.options.path))

    def version(self, context: Context) -> object:
        snapshot = version_of(context.session, storage.absolute(self.options.path))
        return snapshot and snapshot.version

    def open(self, context: Context) -> Table:
        folder = storage.absolute(self.options.path)
        snapshot = version_of(context.session, folder)
        if snapshot is None and folder.exists():
            names = storage.entries(folder) if folder.is_dir() else [folder.name]
            if any(not name.startswith(("_", ".", "envelope-")) and "=" not in name for name in names):
                raise RunError(f"{self.options.path} holds files but no Delta table; choose an empty folder")
        goes_by_file = not (self.options.partition_by or isinstance(folder, HdfsPath))
        if goes_by_file and (snapshot is None or (isinstance(snapshot, Snapshot) and snapshot.is_plain)):
            return DeltaFiles(context, self.options, folder, snapshot)
        return DeltaMerge(context, self.options, folder, snapshot)


class DeltaMerge(MergedTable):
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

    def matching(self, keys: DataFrame) -> DataFrame:
        assert self.snapshot
        self.was_read = True
        return with_keys(self.context, keys)(self.snapshot.read(self.context.session))

    def publish(self) -> None:
        if self.changes_nothing:
            return
        context, before = self.context, self.snapshot
        with locked(self.folder / WORK / "publish.lock") as confirm:
            now = version_of(context.session, self.folder)
            if now and now.has_published(context.writer, context.batch):
                return
            if self.overwrites:
                refuse_lost_update(context, self.options, lambda: now and now.version)
            if (now and now.schema) != self.schema or (
                self.was_read and now and before and now.version != before.version
            ):
                raise Conflict
            confirm()
            identity = {"txnAppId": app_id(context.writer), "txnVersion": str(context.batch)}
            with context.session.settings({f"spark.databricks.delta.write.{k}": v for k, v in identity.items()}):
                if now:
                    self.apply(f"delta.{quoted(str(self.folder))}")
                else:
                    self.all_rows().write.format("delta").partitionBy(*self.partitioned_by).save(str(self.folder))
