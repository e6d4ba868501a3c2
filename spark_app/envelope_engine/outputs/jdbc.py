"""The `jdbc` output."""

from contextlib import closing

from envelope_engine.context import Context
from envelope_engine.outputs.base import Plan, Staged
from envelope_engine.outputs.other_database import Appended
from envelope_engine.outputs.postgres import PostgresTable, drop_abandoned
from envelope_engine.outputs.sql_table import SqlTable
from envelope_engine.outputs.sqlite import SqliteTable
from envelope_engine.outputs.tables import TableOutput
from envelope_engine.spec.options.jdbc import JdbcOutputOptions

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
        return Appended(context, self.options, plan(context))
