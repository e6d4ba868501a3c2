"""The `sql` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.formats.placeholders import fill_sql
from envelope_engine.spec.formats.text_files import read_referenced_file
from envelope_engine.spec.options.derivers import SqlDeriverOptions


class SqlDeriver(Deriver[SqlDeriverOptions]):
    def derive(self, context: Context) -> DataFrame:
        if self.options.literal:
            return context.session.sql(fill_sql(self.options.literal, self.options.parameters.get))
        return context.session.sql(fill_sql(read_referenced_file(self.options.file or ""), self._parameter))

    def _parameter(self, name: str) -> str:
        if name not in self.options.parameters:
            raise RunError(f"{self.options.file} uses ${{{name}}}, which has no value; set deriver.parameter.{name}")
        return self.options.parameters[name]
