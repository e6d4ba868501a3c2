"""The `iceberg` output."""

from datetime import timedelta

from envelope_engine.connectors.iceberg import catalog
from envelope_engine.connectors.iceberg.by_file import IcebergAppend
from envelope_engine.connectors.iceberg.folders import TableFolder
from envelope_engine.connectors.iceberg.through_spark import IcebergMerge
from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders import ownership
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.stores.iceberg import IcebergOutputOptions


class IcebergOutput(TableOutput[IcebergOutputOptions]):
    def repair(self, context: Context) -> None:
        if folder := TableFolder.of(context, self.options):
            folder.repair()

    def version(self, context: Context) -> object:
        if folder := TableFolder.of(context, self.options):
            return (version := folder.latest()) and version.snapshot_id
        return catalog.snapshot_of(catalog.load(context, catalog.name_in_spark(context, self.options)))

    def open(self, context: Context) -> Table:
        folder = TableFolder.of(context, self.options)
        table = IcebergAppend(context, self.options, folder) if folder else IcebergMerge(context, self.options)
        if table.schema is None and self.options.path:
            ownership.refuse_inside_a_table(context.storage.absolute(self.options.path))
        return table

    def keep_up(self, context: Context, retention: timedelta) -> str:
        if (table := IcebergMerge(context, self.options)).table is None:
            raise RunError(f"there is no Iceberg table at {table.location}")
        if (memory := table.open_memory()).table:
            with table.exclusive():
                memory.keep_up(retention)
        return table.keep_up(retention)
