"""The `sql` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.derivers.base import Deriver
from envelope_engine.errors import RunError
from envelope_engine.inputs.text_files import small_text
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.placeholders import fill_sql


class SqlDeriver(Deriver[SqlDeriverOptions]):
    def derive(self, context: Context) -> DataFrame:
        if self.options.literal:
            return context.session.sql(fill_sql(self.options.literal, self.options.parameters.get))
        return context.session.sql(fill_sql(small_text(self.options.file or ""), self._parameter))

    def _parameter(self, name: str) -> str:
        if name not in self.options.parameters:
            raise RunError(f"{self.options.file} uses ${{{name}}}, which has no value; set deriver.parameter.{name}")
        return self.options.parameters[name]
