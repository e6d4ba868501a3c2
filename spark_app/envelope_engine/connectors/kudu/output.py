"""The `kudu` output. Kudu has no atomic publish, so each change is one that can be made again."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from envelope_engine.connectors.kudu.client import Kudu
from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.sdk.tables import MEMORY, Conflict, Table
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.kudu import KuduOutputOptions


class KuduOutput(TableOutput[KuduOutputOptions]):
    def open(self, context: Context) -> Table:
        return KuduTable(context, self.options)


class KuduTable(Table):
    is_atomic = False

    def __init__(self, context: Context, options: KuduOutputOptions) -> None:
        self.context, self.options, self.location = context, options, f"the Kudu table {options.table}"
        self.kudu = kudu = Kudu(context.session, options)
        self.schema, self.primary_key, self.automatic = kudu.schema, kudu.primary_key, kudu.automatic
        self.drops_other_columns = options.ignores_missing_columns
        self._changes: list[Change] = []
        # The keys that a planner asked for, and the rows that it got.
        self._read: list[tuple[DataFrame, DataFrame]] = []

    def matching(self, keys: DataFrame) -> DataFrame:
        keys = self.context.session.pinning.pin(keys)
        self._read.append((keys, self.context.session.pinning.pin(self.kudu.lookup(keys))))
        return self._read[-1][1]

    def every_row(self, names: Sequence[str]) -> DataFrame:
        return self.context.session.pinning.pin(self.kudu.scan().select(*map(column, names)))

    def can_widen(self, old: DataType, new: DataType) -> bool:
        return False

    def open_memory(self) -> Table:
        """Named by the table's id, so that a new table of the same name starts with none."""
        own = {"table": f"{MEMORY}_{self.kudu.id}", "ignores_missing_columns": False}
        options = self.options.model_copy(update=own)
        return (
            KuduTable(self.context, options)
            if self.kudu.client.tableExists(options.table)
            else NewMemory(self, options)
        )

    def stage(self, changes: Sequence[Change]) -> None:
        self.rows = 0
        for change in map(self._by_primary_key, changes):
            if change.mutation in (Mutation.UPSERT, Mutation.DELETE) and set(change.key) != set(self.primary_key):
                raise RunError(
                    f"Kudu finds rows by its primary key, so 'fields.key' must be {', '.join(self.primary_key)}"
                )
            limits = {name: most for name, most in self.kudu.lengths.items() if name in change.rows.columns}
            lengths = [F.max(F.length(column(name))).alias(f"l{n}") for n, name in enumerate(limits)]
            rows, found = self.context.session.pinning.pin_and_measure(
                change.rows, [F.count(F.lit(1)).alias("rows"), *lengths]
            )
            for n, (name, most) in enumerate(limits.items()):
                if (found.get(f"l{n}") or 0) > most:
                    raise RunError(f"a value is longer than the {most} characters of the table's column '{name}'")
            if found.get("rows"):
                self._changes.append(Change(change.mutation, rows, change.key))
                self.rows += found["rows"]

    def _by_primary_key(self, change: Change) -> Change:
        """A planner that has read the table knows its rows by their natural key."""
        if change.mutation is Mutation.DELETE and (self._read or self.is_repeatable):
            rows = self.kudu.lookup(change.rows).select(*map(column, self.primary_key))
            return Change(Mutation.DELETE, rows, self.primary_key)
        return Change(change.mutation, change.rows.drop(*change.moved_from.values()), change.key)

    def check_unchanged(self) -> None:
        for keys, rows in self._read:
            now = self.context.session.pinning.pin(self.kudu.lookup(keys))
            if now.count() != rows.count() or not now.exceptAll(rows).isEmpty():
                raise Conflict

    def publish(self) -> None:
        if self._changes and not (self.is_repeatable or self.must_commit):  # Those two have just been checked.
            self.check_unchanged()
        if self.new_schema and self.schema:
            self.kudu.add_columns(self.new_schema.fields[len(self.schema) :])
        for change in self._changes:
            taken = self.kudu.write(change.mutation.name, change.rows)
            if not taken.isEmpty():
                self._account_for(change.rows, taken.distinct())

    def _account_for(self, rows: DataFrame, taken: DataFrame) -> None:
        """A row that is there already, as after a crash, is no loss. One that differs from the stored row is."""
        stored = self.kudu.lookup(taken).select(*map(column, rows.columns))
        lost = self.context.session.pinning.pin(
            rows.join(taken, taken.columns, "left_semi").select(*map(column, rows.columns)).subtract(stored)
        )
        if not (count := lost.count()):
            return
        [values] = self.context.session.transfer.as_text(lost.select(*map(column, self.primary_key)), 1)
        key = ", ".join(f"{name} = {value!r}" for name, value in zip(self.primary_key, values, strict=True))
        problem = (
            f"Kudu rejected {count:,} row(s) whose primary key is already present with other values, such as {key}"
        )
        if self._read:
            raise RunError(f"{problem}; the table's primary key must tell the planner's rows apart")
        ignores = self.options.ignores_duplicates
        if not (self.context.run.is_from_old_tool if ignores is None else ignores):
            raise RunError(f"{problem}; to leave such rows out, set insert.ignore to true")
        self.context.warn(f"step '{self.context.step}': {problem}; 'insert.ignore' lets that pass")

    def close(self) -> None:
        self._changes, self._read = [], []


class NewMemory(Table):
    """A memory that the publish creates."""

    def __init__(self, owner: KuduTable, options: KuduOutputOptions) -> None:
        self.owner, self.options = owner, options

    def matching(self, keys: DataFrame) -> DataFrame:
        raise NotImplementedError

    def stage(self, changes: Sequence[Change]) -> None:
        self._changes = changes

    def check_unchanged(self) -> None:
        if self.owner.kudu.client.tableExists(self.options.table):
            raise Conflict

    def publish(self) -> None:
        self.owner.kudu.create_beside(self.options.table, self._changes[0].rows.schema, self._changes[0].key)
        table = KuduTable(self.owner.context, self.options)
        table.stage(self._changes)
        table.publish()

    def close(self) -> None:
        self._changes = []
