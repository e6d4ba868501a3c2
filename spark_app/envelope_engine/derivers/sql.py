"""The `sql` deriver."""

from pathlib import Path

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.derivers.base import Deriver
from envelope_engine.errors import RunError
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.files import read_text
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.placeholders import fill_sql


class SqlDeriver(Deriver[SqlDeriverOptions]):
    def derive(self, context: Context) -> DataFrame:
        if self.options.literal:
            return context.session.sql(fill_sql(self.options.literal, self.options.parameters.get))
        try:
            query = read_text(Path(self.options.file or ""))
        except ConfigError as error:
            raise RunError(f"query.file {self.options.file} {error}") from None
        return context.session.sql(fill_sql(query, self._parameter))

    def _parameter(self, name: str) -> str:
        if name not in self.options.parameters:
            raise RunError(f"{self.options.file} uses ${{{name}}}, which has no value; set deriver.parameter.{name}")
        return self.options.parameters[name]
