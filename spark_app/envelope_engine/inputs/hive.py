"""The `hive` input."""

from pyspark.sql import DataFrame

from envelope_engine import storage
from envelope_engine.context import Context
from envelope_engine.inputs.base import Input
from envelope_engine.inputs.stamps import stamps
from envelope_engine.outputs.folder import Folder
from envelope_engine.spec.options.tables import HiveInputOptions
from envelope_engine.stores import hive


class HiveInput(Input[HiveInputOptions]):
    def read(self, context: Context) -> DataFrame:
        if self.options.query:
            return context.session.sql_without_steps(self.options.query.strip().rstrip(";"))
        table = hive.HiveTable(context, self.options.table or "")
        if table.exists and table.location:
            Folder(table.location).settle()
            context.spark.catalog.refreshTable(table.name)
        if table.location and not table.partition_columns:  # Partitions may lie anywhere.
            context.input_versions[context.step] = stamps(list(storage.sizes_under(storage.locate(table.location))))
        return context.spark.table(table.name)
