"""The `delta` input."""

from pyspark.sql import DataFrame

from envelope_engine.connectors.delta.snapshots import version_of
from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import Input
from envelope_engine.spec.options.stores.delta import DeltaInputOptions


class DeltaInput(Input[DeltaInputOptions]):
    def read(self, context: Context) -> DataFrame:
        snapshot = version_of(context.session, context.storage.absolute(self.options.path), self.options.version)
        if snapshot is None:
            raise RunError(f"there is no Delta table at {self.options.path}")
        context.versions.of_inputs[context.step] = snapshot.version
        return snapshot.read(context.session)
