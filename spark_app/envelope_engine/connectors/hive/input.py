"""The `hive` input."""

from pyspark.sql import DataFrame

from envelope_engine.connectors.hive import metastore
from envelope_engine.fs.stamps import stamps
from envelope_engine.runtime.jvm.pushdown import without_float_pushdown
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders.folder import Folder
from envelope_engine.sdk.inputs import Input
from envelope_engine.spec.options.stores.hive import HiveInputOptions


class HiveInput(Input[HiveInputOptions]):
    def read(self, context: Context) -> DataFrame:
        if self.options.query:
            return context.session.jvm.sql_without_steps(
                context.session.allowed(self.options.query.strip().rstrip(";"))
            )
        table = metastore.HiveTable(context, self.options.table or "")
        if table.exists and table.location:
            Folder(context.storage.locate(table.location)).settle()
            context.spark.catalog.refreshTable(table.name)
        if table.location and not table.partition_columns:  # Partitions may lie anywhere.
            context.versions.of_inputs[context.step] = stamps(
                list(context.storage.locate(table.location).sizes_under())
            )
        return without_float_pushdown(context.spark.table(table.name))
