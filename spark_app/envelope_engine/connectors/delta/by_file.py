"""A plain Delta table as an output, on either runtime: new data files are staged, and one commit swaps them in.

A publish writes its files in `envelope-<writer>-<batch>-<random>/`, and meanwhile holds the lock of that name in
`_envelope/`. A lock that nobody holds tells a later run what a killed one left.
"""

import json
import secrets
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import date
from functools import reduce
from typing import Any
from urllib.parse import unquote

from deltalake import Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, Transaction, create_table_with_add_actions
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.delta.receipts import WithDeltaReceipts
from envelope_engine.connectors.delta.snapshots import Snapshot, TableVersion, app_id
from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location, abandoned
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.merging import completed, with_keys
from envelope_engine.sdk.outputs import refuse_lost_update
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Conflict
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.delta import DeltaOutputOptions
from envelope_engine.transforms.planners.records import now_millis

WORK = "_envelope"
# The types whose bounds in a Parquet footer mean the same in the log.
BOUNDED = (T.IntegralType, T.DateType, T.StringType)
MAX_BOUND_CHARACTERS, COLUMNS_WITH_STATISTICS = 32, 32


def remove_abandoned(folder: Location) -> None:
    if not (folder / WORK).is_dir():
        return
    for lock in abandoned(folder / WORK / name for name in (folder / WORK).entries()):
        if not lock.name.startswith("envelope-"):
            continue
        _, writer, batch, _ = lock.name.split("-")
        now = Snapshot.of(folder)
        if not (now and (now.has_published(writer, int(batch)) or any(lock.name in p for p in now.files.values()))):
            (folder / lock.name).remove_tree()


def refuse_if_append_only(table: TableVersion) -> None:
    if table.properties.get("delta.appendOnly", "").lower() == "true":
        raise RunError("the table has delta.appendOnly set, so its rows cannot be changed or removed")


class DeltaFiles(WithDeltaReceipts):
    snapshot: Snapshot | None

    def __init__(
        self, context: Context, options: DeltaOutputOptions, folder: Location, snapshot: Snapshot | None
    ) -> None:
        self.context, self.options, self.folder, self.snapshot = context, options, folder, snapshot
        self.location = options.path
        self.schema = snapshot.schema if snapshot else None
        self._staging = folder / f"envelope-{context.writer}-{context.attempt.batch}-{secrets.token_hex(4)}"
        self._held = ExitStack()
        self._added: list[AddAction] = []
        self._removed: list[Location] = []
        self._overwrites = self._depends_on_rows = self._may_be_committed = False

    def matching(self, keys: DataFrame) -> DataFrame:
        assert self.snapshot
        self._depends_on_rows = True
        return with_keys(self.context, keys)(self.snapshot.read(self.context.session))

    def stage(self, changes: Sequence[Change]) -> None:
        self._confirm = self._held.enter_context((self.folder / WORK / self._staging.name).locked())
        self._written = self.schema or _nullable(changes[0].rows.schema)
        self._overwrites = any(change.mutation is Mutation.OVERWRITE for change in changes)
        edits = [change for change in changes if change.mutation in (Mutation.UPDATE, Mutation.UPSERT, Mutation.DELETE)]
        parts = [change.rows for change in changes if change.mutation in (Mutation.INSERT, Mutation.OVERWRITE)]
        self.rows = sum(change.rows.count() for change in changes) if edits else None
        if edits and self.rows:
            parts += self._rewritten(edits)
        if parts and self.rows != 0:
            written = self._write(reduce(lambda a, b: a.union(b), (completed(p, self._written) for p in parts)))
            self.rows = self.rows or written

    def _rewritten(self, edits: Sequence[Change]) -> list[DataFrame]:
        """The rows of the files that hold a changed key, with the changes made, and the upserts that match nothing."""
        session, self._depends_on_rows = self.context.session, True
        if self.snapshot is None:
            return [change.rows for change in edits if change.mutation is Mutation.UPSERT]
        files = list(self.snapshot.files)
        touched: set[Location] = set()
        for change in edits:
            narrow = with_keys(self.context, change.rows.select(*map(column, change.key)))
            touched.update(session.files.holding_rows(files, self._written, narrow))
        self._removed = [file for file in files if file in touched]
        rows = stored = session.files.read_parquet(self._removed, self._written)
        unmatched = []
        for change in edits:
            given = change.rows.toDF(*(f"\ue000{n}" for n in range(len(change.rows.columns))))
            new = dict(zip(change.rows.columns, map(column, given.columns), strict=True))
            same_key = [column(name) == new[name] for name in change.key]
            if change.mutation is Mutation.DELETE:
                rows = rows.join(given, same_key, "left_anti")
                continue
            found = new[change.key[0]].isNotNull()
            values = (
                F.when(found, new[n]).otherwise(column(n)).alias(n) if n in new else column(n) for n in rows.columns
            )
            rows = rows.join(given, same_key, "left").select(*values)
            if change.mutation is Mutation.UPSERT:
                unmatched.append(given.join(stored, same_key, "left_anti").toDF(*change.rows.columns))
        return [rows, *unmatched]

    def _write(self, rows: DataFrame) -> int:
        self.context.session.files.write_parquet(rows, self._staging)
        sizes = {file: size for file, size in self._staging.sizes_under().items() if file.suffix == ".parquet"}
        footers = in_parallel(lambda file: file.parquet_footer(), sizes)
        for (file, size), footer in zip(sizes.items(), footers, strict=True):
            file.flush()
            if footer.num_rows:
                path, statistics = file.within(self.folder), _statistics(footer, self._written)
                self._added.append(AddAction(path, size, {}, now_millis(), True, statistics))
        return sum(footer.num_rows for footer in footers)

    def has_stored_rows(self) -> bool:
        return bool(self.snapshot and not self.snapshot.read(self.context.session).isEmpty())

    def verify(self) -> None:
        if self.snapshot and (self._overwrites or self._removed):
            refuse_if_append_only(self.snapshot)
        if self._overwrites:
            refuse_lost_update(self.context, self.options, lambda: (now := Snapshot.of(self.folder)) and now.version)

    def publish(self) -> None:
        number = self.number(self.context)
        # delta-rs commits only as the very next version. The lock is for Spark's connector, which does not ensure that.
        with (self.folder / WORK / "publish.lock").locked():
            now = Snapshot.of(self.folder)
            if now and now.has_published(self.context.writer, number):
                self.is_repeat = True
                return
            if self._overwrites:
                refuse_lost_update(self.context, self.options, lambda: now and now.version)
            if not self._still_fits(now):
                raise Conflict
            if self.snapshot and not (self._added or self._removed or self._overwrites):
                return
            self._confirm()
            self._may_be_committed = True
            try:
                self._commit(now)
            except DeltaError as error:
                later = Snapshot.of(self.folder)
                if later and later.has_published(self.context.writer, number):
                    return
                if (later and later.version) == (now and now.version):
                    raise RunError(f"Delta refused the commit to {self.location}: {error}") from None
                self._may_be_committed = False
                raise Conflict from None

    def _still_fits(self, now: Snapshot | None) -> bool:
        if now is None or self.snapshot is None:
            return now is self.snapshot
        if self._depends_on_rows:
            return now.version == self.snapshot.version
        return now.is_plain and now.schema == self.schema

    def _commit(self, now: Snapshot | None) -> None:
        context = self.context
        notes = CommitProperties(
            {"userMetadata": self.commit_note()},
            max_commit_retries=0,
            app_transactions=[Transaction(app_id(context.writer), self.number(context), now_millis())],
        )
        schema = Schema.from_json(self._written.json())
        if now is None:
            options = self.folder.object_store_options()
            create_table_with_add_actions(
                str(self.folder), schema, self._added, storage_options=options, commit_properties=notes
            )
            return
        removed = [RemoveAction(unquote(now.files[file]), True, now_millis()) for file in self._removed]
        mode = "overwrite" if self._overwrites else "append"
        now.table.create_write_transaction([*self._added, *removed], mode, schema, commit_properties=notes)

    def close(self) -> None:
        with suppress(OSError), self._held:
            if not (self._may_be_committed and self._added):
                self._staging.remove_tree()
        if self.snapshot is None:
            self.folder.remove_if_empty()


def _nullable(schema: T.StructType) -> T.StructType:
    """A new table allows nulls everywhere, since a later batch may have them where this one has none."""
    return T.StructType([T.StructField(field.name, field.dataType) for field in schema.toNullable()])


def _statistics(footer: Any, schema: T.StructType) -> str:
    """A file's bounds and null counts as Delta's log holds them, so that other readers can skip it."""
    kinds = {field.name: field.dataType for field in schema.fields[:COLUMNS_WITH_STATISTICS] if "." not in field.name}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for index in range(footer.num_columns):
        name = footer.schema.column(index).path
        parts = [group.column(index).statistics for group in groups]
        if name not in kinds or not all(part and part.has_null_count for part in parts):
            continue
        found["nullCount"][name] = sum(part.null_count for part in parts)
        if isinstance(kinds[name], BOUNDED) and all(part.has_min_max for part in parts):
            with suppress(OverflowError, ValueError):  # A date that Python has no year for.
                low, high = min(part.min for part in parts), max(part.max for part in parts)
                if max(len(str(low)), len(str(high))) <= MAX_BOUND_CHARACTERS:
                    found["minValues"][name], found["maxValues"][name] = low, high
    return json.dumps(found, default=date.isoformat)
