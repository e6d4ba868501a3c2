"""A database's table that notices other writers by keeping a copy of the rows that a planner read."""

from abc import abstractmethod
from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.connectors.jdbc.sql_table import SqlTable
from envelope_engine.core.quoting import quote


class CopyingTable(SqlTable):
    @abstractmethod
    def keep(self, query: str, schema: StructType) -> str:
        """The name of a new staging table with the query's result."""

    @abstractmethod
    def fetch(self, source: str, schema: StructType) -> DataFrame:
        """The rows of a staging table, or of a query in brackets with an alias."""

    def watched(self, schema: StructType, condition: str) -> tuple[DataFrame, Callable[[], bool]]:
        columns = ", ".join(f"{self.selected(field)} AS {quote(field.name)}" for field in schema)
        query = f"SELECT {columns} FROM {self.name} AS t WHERE {condition}"
        if self.context.storage.is_read_only:
            return self.fetch(f"({query}) AS q", schema), lambda: False
        copy = self.keep(query, schema)
        differs = (
            f"WITH found AS ({query}) SELECT (SELECT count(*) FROM found) <> (SELECT count(*) FROM {copy}) "
            f"OR EXISTS (SELECT * FROM found EXCEPT SELECT * FROM {copy})"
        )
        return self.fetch(copy, schema), lambda: bool(self.execute(differs).fetchone()[0])
