"""The `iceberg` input."""

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.inputs.base import Input
from envelope_engine.spec.options.tables import IcebergInputOptions
from envelope_engine.stores import iceberg


class IcebergInput(Input[IcebergInputOptions]):
    def read(self, context: Context) -> DataFrame:
        name = iceberg.name_in_spark(context, self.options)
        if (table := iceberg.load(context, name)) is None:
            raise RunError(f"there is no Iceberg table at {self.options.path or self.options.table}")
        context.input_versions[context.step] = iceberg.snapshot_of(table)
        return iceberg.read(context, name, table)
