"""The `delta` output."""

from datetime import timedelta
from functools import partial

from envelope_engine.connectors.delta.by_file import DeltaFiles, remove_abandoned
from envelope_engine.connectors.delta.snapshots import Snapshot, TableVersion, version_of
from envelope_engine.connectors.delta.table import DeltaTableBase, memory_folder
from envelope_engine.connectors.delta.through_spark import DeltaMerge
from envelope_engine.connectors.delta.upkeep import keep_up
from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders import ownership
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.stores.delta import DeltaOutputOptions


class DeltaOutput(TableOutput[DeltaOutputOptions]):
    def repair(self, context: Context) -> None:
        remove_abandoned(folder := context.storage.absolute(self.options.path))
        remove_abandoned(memory_folder(folder))

    def version(self, context: Context) -> object:
        snapshot = version_of(context.session, context.storage.absolute(self.options.path))
        return snapshot and snapshot.version

    def open(self, context: Context) -> Table:
        folder = context.storage.absolute(self.options.path)
        snapshot = version_of(context.session, folder)
        if snapshot is None:
            ownership.refuse_inside_a_table(folder.parent)
            names = [folder.name] if folder.is_file() else folder.names()
            is_foreign = (not name.startswith(("_", ".", "envelope-")) and "=" not in name for name in names)
            if "_SUCCESS" in names or any(is_foreign):
                raise RunError(f"{self.options.path} holds files but no Delta table; choose an empty folder")
        table = _writer(context, self.options, folder, snapshot)
        table.open_other = partial(_plain_table, context)
        return table

    def keep_up(self, context: Context, retention: timedelta) -> str:
        table = _plain_table(context, folder := context.storage.absolute(self.options.path))
        if table.snapshot is None:
            raise RunError(f"there is no Delta table at {self.options.path}")
        if (memory := _plain_table(context, memory_folder(folder))).snapshot:
            with table.exclusive():
                keep_up(memory, retention)
        return keep_up(table, retention)


def _plain_table(context: Context, folder: Location) -> DeltaTableBase:
    options = DeltaOutputOptions.model_construct(type="delta", path=str(folder))
    return _writer(context, options, folder, version_of(context.session, folder))


def _writer(
    context: Context, options: DeltaOutputOptions, folder: Location, snapshot: TableVersion | None
) -> DeltaTableBase:
    if isinstance(snapshot, Snapshot) and snapshot.goes_by_file(context.session):
        return DeltaFiles(context, options, folder, snapshot)
    if not (snapshot or folder.needs_jvm) and (context.session.files.has_table_partitions or not options.partition_by):
        return DeltaFiles(context, options, folder, None)
    return DeltaMerge(context, options, folder, snapshot)
