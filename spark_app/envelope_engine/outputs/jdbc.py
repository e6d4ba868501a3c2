"""The `jdbc` output."""

from collections.abc import Sequence
from contextlib import closing
from functools import reduce

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.outputs.base import Plan, Staged
from envelope_engine.outputs.postgres import PostgresTable, drop_abandoned
from envelope_engine.outputs.sql_table import SqlTable
from envelope_engine.outputs.sqlite import SqliteTable
from envelope_engine.outputs.tables import TableOutput
from envelope_engine.planners.base import Change
from envelope_engine.spec.options.jdbc import JdbcOutputOptions
from envelope_engine.stores import jdbc

TABLES: dict[str, type[PostgresTable | SqliteTable]] = {"postgresql": PostgresTable, "sqlite": SqliteTable}


class JdbcOutput(TableOutput[JdbcOutputOptions]):
    def repair(self) -> None:
        if self.options.dialect == "postgresql":
            drop_abandoned(self.options)

    def version(self, context: Context) -> object:
        with closing(self.open(context)) as table:
            return table.fingerprint()

    def open(self, context: Context) -> SqlTable:
        return TABLES[self.options.dialect](context, self.options)

    def stage_plan(self, context: Context, plan: Plan) -> Staged:
        if self.options.dialect in TABLES:
            return super().stage_plan(context, plan)
        return PlainAppend(context, self.options, plan(context))


class PlainAppend(Staged):
    """For any other database. Spark writes one partition in one transaction."""

    def __init__(self, context: Context, options: JdbcOutputOptions, changes: Sequence[Change]) -> None:
        rows = context.session.pin(reduce(DataFrame.unionByName, (change.rows for change in changes)))
        self.location, self.rows = f"the table {options.table}", rows.count()
        target = jdbc.spark_options(context, options) | {"dbtable": jdbc.foreign_name(options.table)}
        self._writer = rows.coalesce(1).write.format("jdbc").mode("append").options(**target)

    def publish(self) -> None:
        self._writer.save()

    def close(self) -> None:
        pass
