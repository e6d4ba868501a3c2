"""The `kudu` input."""

from pyspark.sql import DataFrame

from envelope_engine.connectors.kudu.client import Kudu
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import Input
from envelope_engine.spec.options.stores.kudu import KuduInputOptions


class KuduInput(Input[KuduInputOptions]):
    def read(self, context: Context) -> DataFrame:
        return Kudu(context.session, self.options).scan()
