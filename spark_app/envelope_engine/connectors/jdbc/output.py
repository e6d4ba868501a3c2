"""The `jdbc` output."""

from contextlib import closing

from envelope_engine.connectors.jdbc.other_database import StagedInserts
from envelope_engine.connectors.jdbc.postgres_table import PostgresTable, drop_abandoned
from envelope_engine.connectors.jdbc.sql_table import SqlTable
from envelope_engine.connectors.jdbc.sqlite_table import SqliteTable
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import Plan, Staged
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions

TABLES: dict[str, type[PostgresTable | SqliteTable]] = {"postgresql": PostgresTable, "sqlite": SqliteTable}


class JdbcOutput(TableOutput[JdbcOutputOptions]):
    def repair(self, context: Context) -> None:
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
        return StagedInserts(context, self.options, plan(context))
