"""The `iceberg` input."""

from pyspark.sql import DataFrame

from envelope_engine.connectors.iceberg import catalog
from envelope_engine.connectors.iceberg.folders import TableFolder
from envelope_engine.core.errors import RunError
from envelope_engine.runtime.jvm.pushdown import without_float_pushdown
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import Input
from envelope_engine.spec.options.stores.iceberg import IcebergInputOptions


class IcebergInput(Input[IcebergInputOptions]):
    def read(self, context: Context) -> DataFrame:
        missing = RunError(f"there is no Iceberg table at {self.options.path or self.options.table}")
        if folder := TableFolder.of(context, self.options):
            if (version := folder.latest()) is None:
                raise missing
            context.versions.of_inputs[context.step] = version.snapshot_id
            return folder.read(version)
        name = catalog.name_in_spark(context, self.options)
        if (table := catalog.load(context, name)) is None:
            raise missing
        context.versions.of_inputs[context.step] = catalog.snapshot_of(table)
        return without_float_pushdown(catalog.read(context, name, table))
