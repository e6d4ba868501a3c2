"""The `kudu` input."""

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.inputs.base import Input
from envelope_engine.spec.options.hadoop import KuduInputOptions
from envelope_engine.stores.kudu import Kudu


class KuduInput(Input[KuduInputOptions]):
    def read(self, context: Context) -> DataFrame:
        return Kudu(context.session, self.options).scan()
