"""A run's connections to one MySQL server, and its transaction there."""

import itertools
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from envelope_engine.connectors.jdbc.mysql import loading
from envelope_engine.connectors.jdbc.mysql.catalog import ITS_OWN
from envelope_engine.connectors.jdbc.mysql.client import WRITING, Client
from envelope_engine.connectors.jdbc.sql_table import SqlCommit
from envelope_engine.core.errors import RunError
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions


class MySqlDatabase(SqlCommit):
    def __init__(self, database: str, options: JdbcOutputOptions, is_read_only: bool) -> None:
        super().__init__(database)
        self.numbers, self.owner = itertools.count(), secrets.token_hex(16)
        # What must wait for the commit, since it would end the transaction.
        self.after_commit: list[Callable[[], None]] = []
        self._locks = ExitStack()
        with ExitStack() as held:
            # It has the temporary tables and the transaction.
            self.own = Client(options, f"{WRITING},{loading.MODE}", is_read_only)
            held.callback(self.own.close)
            # For what would commit that transaction, or lock more than it should there.
            self.apart = Client(options, WRITING, is_read_only)
            held.callback(self.apart.close)
            held.enter_context(self.own.holding(self.owner))
            self.apart.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            self._held = held.pop_all()

    @property
    def exact_collation(self) -> str:
        """It tells apart all texts that differ, even by a space at the end."""
        return "utf8mb4_nopad_bin" if self.own.is_mariadb else "utf8mb4_0900_bin"

    def has_table(self, schema: str, name: str) -> bool:
        return bool(
            self.apart.execute(f"SELECT 1 FROM information_schema.tables WHERE {ITS_OWN}", schema, name).rowcount
        )

    @contextmanager
    def begin(self) -> Iterator[None]:
        """At this level, other programs cannot change the rows that it has read, or add any that it looked for."""
        with self.own.turn, self._locks:
            self.own.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
            self.own.execute("BEGIN")
            self.to_overwrite, self.after_commit = set(), []
            try:
                yield
            except BaseException:
                with suppress(RunError):  # A lost connection has rolled back.
                    self.own.execute("ROLLBACK")
                raise
            self.own.execute("COMMIT")
            for work in self.after_commit:
                with suppress(RunError):
                    work()

    def take_turns(self, table: str) -> None:
        """With other runs, until the transaction's end."""
        self._locks.enter_context(self.own.holding(table))

    def close(self) -> None:
        with suppress(RunError):
            self._held.close()
