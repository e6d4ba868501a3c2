"""The `delta` input."""

from pyspark.sql import DataFrame

from envelope_engine.connectors.delta.snapshots import Snapshot, TableVersion, version_of
from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import Input, LowerBound
from envelope_engine.spec.options.stores.delta import DeltaInputOptions


class DeltaInput(Input[DeltaInputOptions]):
    def read(self, context: Context) -> DataFrame:
        return self._version(context).read(context.session)

    def read_from(self, context: Context, bound: LowerBound) -> DataFrame:
        table = self._version(context)
        if not (isinstance(table, Snapshot) and table.goes_by_file(context.session)):
            return bound.narrow(table.read(context.session))
        files = table.files_within(bound.column, bound.least, with_nulls=True)
        return bound.narrow(context.session.files.read_parquet(files, table.schema, table.partition_columns))

    def _version(self, context: Context) -> TableVersion:
        table = version_of(context.session, context.storage.absolute(self.options.path), self.options.version)
        if table is None:
            raise RunError(f"there is no Delta table at {self.options.path}")
        context.versions.of_inputs[context.step] = table.version
        return table
