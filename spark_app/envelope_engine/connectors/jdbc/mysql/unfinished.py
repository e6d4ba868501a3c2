"""Tables and columns that a run has created for a publish that has yet to commit.

MySQL cannot create them within a transaction. So each is noted first, and the publish deletes the note in its own
transaction. What a failed or killed run has left with a note is dropped, unless something has been stored in it.
"""

from collections.abc import Iterable

from envelope_engine.connectors.jdbc.mysql.client import PARAMETER as P
from envelope_engine.connectors.jdbc.mysql.client import lock_name
from envelope_engine.connectors.jdbc.mysql.database import MySqlDatabase
from envelope_engine.core.quoting import quote

# The number is its format's version.
NOTES = "envelope_unfinished_v1"
WHOLE_TABLE = ""


class Unfinished:
    """Of one table. The caller must hold that table's lock."""

    def __init__(self, joint: MySqlDatabase, work_schema: str, schema: str, table: str) -> None:
        self._joint, self._work_schema, self._table = joint, work_schema, (schema, table)
        self._notes, self._name = f"{quote(work_schema)}.{NOTES}", f"{quote(schema)}.{quote(table)}"

    def note(self, columns: Iterable[str]) -> None:
        execute = self._joint.apart.execute
        if not self._joint.has_table(self._work_schema, NOTES):
            execute(
                f"CREATE TABLE IF NOT EXISTS {self._notes} (table_name varchar(300), column_name varchar(64), "
                "owner char(32) NOT NULL, PRIMARY KEY (table_name, column_name)) "
                f"ENGINE = InnoDB COLLATE {self._joint.exact_collation}"
            )
        for name in columns:
            execute(f"REPLACE INTO {self._notes} VALUES ({P}1, {P}2, {P}3)", self._name, name, self._joint.owner)

    def owners(self) -> dict[str, str]:
        """By column."""
        if not self._joint.has_table(self._work_schema, NOTES):
            return {}
        query = f"SELECT column_name, owner FROM {self._notes} WHERE table_name = {P}1"
        return dict(self._joint.apart.execute(query, self._name).fetchall())

    def finish(self) -> None:
        """Within the publish. Deleting a range would lock its neighbours."""
        for name in self.owners():
            self._joint.own.execute(self._deletion, self._name, name)

    @property
    def _deletion(self) -> str:
        return f"DELETE FROM {self._notes} WHERE table_name = {P}1 AND column_name = {P}2"

    def abandoned(self) -> list[str]:
        """Those of this run, and of runs that have ended."""
        execute = self._joint.apart.execute
        return [
            name
            for name, owner in self.owners().items()
            if owner == self._joint.owner or execute(f"SELECT IS_FREE_LOCK('{lock_name(owner)}')").fetchone()[0]
        ]

    def undo(self) -> None:
        execute = self._joint.apart.execute
        for name in self.abandoned():
            if self._joint.has_table(*self._table):
                execute(f"LOCK TABLES {self._name} WRITE")
                try:
                    self._drop_if_empty(name)
                finally:
                    execute("UNLOCK TABLES")
            execute(self._deletion, self._name, name)

    def _drop_if_empty(self, name: str) -> None:
        execute = self._joint.apart.execute
        found = execute(f"SELECT * FROM {self._name} LIMIT 1")
        has_column = name in (each[0] for each in found.description)
        if name == WHOLE_TABLE and not found.rowcount:
            execute(f"DROP TABLE {self._name}")
        elif has_column and not execute(f"SELECT 1 FROM {self._name} WHERE {quote(name)} IS NOT NULL LIMIT 1").rowcount:
            execute(f"ALTER TABLE {self._name} DROP COLUMN {quote(name)}")
