"""The `delta` input."""

from pyspark.sql import DataFrame

from envelope_engine import storage
from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.inputs.base import Input
from envelope_engine.spec.options.tables import DeltaInputOptions
from envelope_engine.stores.delta import version_of


class DeltaInput(Input[DeltaInputOptions]):
    def read(self, context: Context) -> DataFrame:
        snapshot = version_of(context.session, storage.absolute(self.options.path), self.options.version)
        if snapshot is None:
            raise RunError(f"there is no Delta table at {self.options.path}")
        context.input_versions[context.step] = snapshot.version
        return snapshot.read(context.session)
