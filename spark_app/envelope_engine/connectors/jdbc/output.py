"""The `jdbc` output."""

from contextlib import closing
from pkgutil import resolve_name

from envelope_engine.connectors.jdbc.other_database import StagedInserts
from envelope_engine.connectors.jdbc.sql_table import SqlTable
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import Plan, Staged
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions

# By name, since each database's client is slow to import.
TABLES = {
    "postgresql": "postgres_table:PostgresTable",
    "mysql": "mysql.table:MySqlTable",
    "sqlite": "sqlite_table:SqliteTable",
}


class JdbcOutput(TableOutput[JdbcOutputOptions]):
    def _table_class(self) -> type[SqlTable]:
        return resolve_name(f"{__package__}.{TABLES[self.options.dialect]}")  # type: ignore[no-any-return]

    def repair(self, context: Context) -> None:
        if not self.options.only_appends:
            self._table_class().repair(context, self.options)

    def version(self, context: Context) -> object:
        with closing(self.open(context)) as table:
            return table.fingerprint()

    def open(self, context: Context) -> SqlTable:
        return self._table_class()(context, self.options)

    def stage_plan(self, context: Context, plan: Plan) -> Staged:
        if not self.options.only_appends:
            return super().stage_plan(context, plan)
        return StagedInserts(context, self.options, plan(context))
