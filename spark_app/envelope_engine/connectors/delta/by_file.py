"""A plain Delta table as an output, on either runtime: new data files are staged, and one commit swaps them in.

A publish writes its files in `envelope-<writer>-<batch>-<random>/`, and meanwhile holds the lock of that name in
`_envelope/`. A lock that nobody holds tells a later run what a killed one left.
"""

import posixpath
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial, reduce
from urllib.parse import unquote

from deltalake import Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, Transaction, create_table_with_add_actions
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.delta.snapshots import PLAIN_NAME, Snapshot, TableVersion, app_id
from envelope_engine.connectors.delta.statistics import statistics_of
from envelope_engine.connectors.delta.table import WORK, DeltaTableBase
from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location, abandoned
from envelope_engine.sdk.columns import column, find_names
from envelope_engine.sdk.conditions import columns_of, meeting
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.data_files import partition_of, written_in
from envelope_engine.sdk.editing import KeyRange, added, adds_rows, edited, keys_of, with_key_in
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.folders.slices import partitions_in
from envelope_engine.sdk.outputs import refuse_lost_update, replaced_by
from envelope_engine.sdk.partitions import (
    check_partitioning,
    in_same_partitions,
    may_drop_partitions,
    refuse_dropping,
    replaces_touched,
    what_it_replaces,
)
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Conflict
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.delta import DeltaOutputOptions
from envelope_engine.transforms.planners.records import now_millis

SMALL_FILE_BYTES = 32 << 20
Narrow = Callable[[DataFrame], DataFrame]


def remove_abandoned(folder: Location) -> None:
    for lock in abandoned(folder / WORK / name for name in (folder / WORK).names()):
        if not lock.name.startswith("envelope-"):
            continue
        _, writer, batch, _ = lock.name.split("-")
        now = Snapshot.of(folder)
        if not (now and (now.has_published(writer, int(batch)) or any(lock.name in p for p in now.files.values()))):
            (folder / lock.name).remove_tree()


def refuse_if_append_only(table: TableVersion) -> None:
    if table.properties.get("delta.appendOnly", "").lower() == "true":
        raise RunError("the table has delta.appendOnly set, so its rows cannot be changed or removed")


class DeltaFiles(DeltaTableBase):
    snapshot: Snapshot | None

    def __init__(
        self, context: Context, options: DeltaOutputOptions, folder: Location, snapshot: Snapshot | None
    ) -> None:
        self.context, self.options, self.folder, self.snapshot = context, options, folder, snapshot
        self.location = options.path
        self.schema = snapshot.schema if snapshot else None
        self._partition_by = snapshot.partition_columns if snapshot else []
        self._dropped: list[str] = []
        self._staging = folder / f"envelope-{context.writer}-{context.attempt.batch}-{secrets.token_hex(4)}"
        self._held = ExitStack()
        self._added: list[AddAction] = []
        self._removed: list[Location] = []
        self._sliced: Change | None = None
        self._changes_data = True
        self._overwrites = self._replaces_files = self._depends_on_rows = self._may_be_committed = False

    @property
    def _slice(self) -> str | None:
        return self._sliced.where if self._sliced else None

    def matching(self, keys: DataFrame) -> DataFrame:
        return with_key_in(self.around(keys), keys)

    def around(self, keys: DataFrame) -> DataFrame:
        assert self.snapshot
        self._depends_on_rows, within = True, KeyRange(keys)
        return within.around(self._read(self._files_in(within), self.snapshot.schema))

    def _read(self, files: Sequence[Location], schema: T.StructType) -> DataFrame:
        return self.context.session.files.read_parquet(files, schema, self._partition_by)

    def _files_in(self, within: KeyRange) -> list[Location]:
        assert self.snapshot
        return (
            self.snapshot.files_within(within.field.name, *within.ends) if within.field else list(self.snapshot.files)
        )

    def every_row(self, names: Sequence[str]) -> DataFrame:
        assert self.snapshot
        self._depends_on_rows = True
        return self.snapshot.read(self.context.session).select(*map(column, names))

    def stage(self, changes: Sequence[Change]) -> None:
        self._confirm = self._held.enter_context((self.folder / WORK / self._staging.name).locked())
        self._written = self.new_schema or self.schema or _nullable(changes[0].rows.schema)
        self._sliced = next((change for change in changes if change.where), None)
        self._overwrites = any(change.mutation is Mutation.OVERWRITE for change in changes)
        self._replaces_files = self._overwrites and not self._slice
        self._note_partitioning(changes)
        replaces_partitions = self._replaces_files and bool(self._partition_by)
        only_touched = replaces_partitions and self.replaces_touched_partitions
        changes_given, changes = changes, [change for change in changes if change.count != 0]
        parts = [completed(change.rows, self._written) for change in changes if not change.is_edit]
        edits = [change for change in changes if change.is_edit]
        # A file's columns must have the table's own types, unless every reader knows Delta's type widening.
        widens = any(each.old for each in self.alterations)
        if only_touched and widens:
            self.context.session.needs_spark("wider columns in some partitions of a Delta table")
        self.replaces, self.rows = replaced_by(changes_given, only_touched), None
        if edits or (not self._replaces_files and (self._slice or widens)):
            self.rows = sum(change.rows.count() if change.count is None else change.count for change in changes)
            self._replaces_files = widens
            if self.rows or self._slice or widens:
                parts += self._rewritten(edits)
            else:
                parts = []
        written = self._write(reduce(lambda a, b: a.union(b), parts)) if parts else 0
        self.rows = written if self.rows is None else self.rows
        if replaces_partitions:
            self._replace_partitions(only_touched)

    @property
    def replaces_touched_partitions(self) -> bool:
        return bool(self._partition_by) and not self._slice and replaces_touched(self.context, self.options)

    def in_partitions_of(self, stored: DataFrame, rows: DataFrame, is_in: bool) -> DataFrame:
        return in_same_partitions(stored, rows, list(map(column, self._partition_by)), is_in)

    def _note_partitioning(self, changes: Sequence[Change]) -> None:
        if self.snapshot is None:
            self._partition_by = find_names(changes[0].rows, self.options.partition_by)
        elif self.options.partition_by:
            check_partitioning(self.options, self._partition_by)
        if not all(map(PLAIN_NAME.fullmatch, self._partition_by)):
            self.context.session.needs_spark("a partition column with an unusual name")

    def _replace_partitions(self, only_touched: bool) -> None:
        self.location += what_it_replaces(only_touched)
        written = {partition_of(self.folder / each.path, self._partition_by) for each in self._added}
        stored = {
            file: partition_of(file, self._partition_by) for file in (self.snapshot.files if self.snapshot else ())
        }
        if only_touched:
            self._replaces_files, self._depends_on_rows = False, True
            self._removed = [file for file, values in stored.items() if values in written]
        elif not may_drop_partitions(self.context, self.options):
            self._depends_on_rows = True
            self._dropped = sorted(
                "/".join("=".join(filter(None, pair)) for pair in zip(self._partition_by, values or (), strict=True))
                for values in set(stored.values()) - written
            )

    def _files_of_the_slice(self, files: list[Location]) -> list[Location] | None:
        """If the names of their folders settle it."""
        assert self._sliced
        if not self._partition_by or not set(columns_of(self._sliced.rows, self._slice or "")) <= set(
            self._partition_by
        ):
            return None
        places = {file: "/".join(str(file).split("/")[-1 - len(self._partition_by) :]) for file in files}
        chosen = partitions_in(self.context, self._sliced, self._partition_by, list(places.values()))
        return [file for file, place in places.items() if posixpath.dirname(place) in chosen]

    def _rewritten(self, edits: Sequence[Change]) -> list[DataFrame]:
        """The rows of the files that change, with the changes made, and the upserts that match nothing."""
        session, self._depends_on_rows = self.context.session, True
        if self.snapshot is None or self.schema is None:
            return [completed(change.rows, self._written) for change in edits if adds_rows(change)]
        files = list(self.snapshot.files)
        if (
            self._slice
            and not (edits or self._replaces_files)
            and (whole := self._files_of_the_slice(files)) is not None
        ):
            self._removed = whole
            return []
        if not self._replaces_files:
            ranges = map(KeyRange, _keys_sought(edits))
            searches: list[tuple[list[Location], Narrow]] = [(self._files_in(each), each.matching) for each in ranges]
            searches += [(files, partial(meeting, self.context, condition=self._slice))] if self._slice else []
            touched = {
                file
                for among, each in searches
                for file in session.files.holding_rows(among, self._written, each, self._partition_by)
            }
            files = self._removed = [file for file in files if file in touched]
        stored = completed(self._read(files, self.schema), self._written)
        if self._slice:
            stored = meeting(self.context, stored, self._slice, meets=False)
        return [edited(stored, edits), *(added(stored, change) for change in edits if adds_rows(change))]

    def stage_compaction(self) -> int:
        """Gives the number of small files that it joins."""
        assert self.snapshot
        small = {file: size for file, size in self.snapshot.sizes.items() if size < SMALL_FILE_BYTES}
        sharing = Counter(partition_of(file, self._partition_by) for file in small)
        small = {file: size for file, size in small.items() if sharing[partition_of(file, self._partition_by)] > 1}
        if not small:
            return 0
        self._confirm = self._held.enter_context((self.folder / WORK / self._staging.name).locked())
        self._written, self._removed, self._changes_data = self.snapshot.schema, list(small), False
        rows = self._read(self._removed, self._written)
        self._write(rows, files=1 + sum(small.values()) // (4 * SMALL_FILE_BYTES))
        return len(small)

    def _write(self, rows: DataFrame, files: int | None = None) -> int:
        self.context.session.files.write_parquet(rows, self._staging, files, self._partition_by)
        count = 0
        for file, size, footer in written_in(self._staging):
            path, statistics = file.within(self.folder), statistics_of(footer, self._written)
            values = dict(zip(self._partition_by, partition_of(file, self._partition_by) or (), strict=True))
            self._added.append(AddAction(path, size, values, now_millis(), self._changes_data, statistics))
            count += footer.num_rows
        return count

    def has_stored_rows(self) -> bool:
        if self._slice:
            return bool(self._removed)
        return bool(self.snapshot and not self.snapshot.read(self.context.session).isEmpty())

    def verify(self) -> None:
        if self.snapshot and (self._overwrites or self._replaces_files or self._removed):
            refuse_if_append_only(self.snapshot)
        if self._overwrites:
            refuse_lost_update(self.context, self.options, lambda: (now := Snapshot.of(self.folder)) and now.version)
            refuse_dropping(self._dropped)

    def publish(self) -> None:
        # delta-rs commits only as the very next version. The lock is for Spark's connector, which does not ensure that.
        with (self.folder / WORK / "publish.lock").locked():
            now = Snapshot.of(self.folder)
            if self.is_published_in(now):
                self.is_repeat = True
                return
            if self._overwrites:
                refuse_lost_update(self.context, self.options, lambda: now and now.version)
            if not self._still_fits(now):
                raise Conflict
            self._confirm()
            if now and self.new_schema and not self._replaces_files:
                now = self._with_new_fields(now, self.new_schema)
            if self.snapshot and not (self._added or self._removed or self._replaces_files):
                return
            self._may_be_committed = True
            try:
                self._commit(now)
            except DeltaError as error:
                later = Snapshot.of(self.folder)
                if self.is_published_in(later) or (later and set(later.files) & set(self._staging.sizes_under())):
                    return
                if (later and later.version) == (now and now.version):
                    raise RunError(f"Delta refused the commit to {self.location}: {error}") from None
                self._may_be_committed = False
                raise Conflict from None

    def _with_new_fields(self, now: Snapshot, schema: T.StructType) -> Snapshot:
        """delta-rs adds fields only in a commit of its own."""
        fields = T.StructType([field for field in schema if field not in now.schema.fields])
        try:
            once = CommitProperties(max_commit_retries=0)
            now.table.alter.add_columns(Schema.from_json(fields.json()).fields, commit_properties=once)
        except DeltaError as error:
            raise RunError(f"Delta refused the new columns of {self.location}: {error}") from None
        return Snapshot(self.folder, now.table, now.login)

    def _still_fits(self, now: Snapshot | None) -> bool:
        if now is None or self.snapshot is None:
            return now is self.snapshot
        if now.partition_columns != self._partition_by:
            return False
        if not self._changes_data:
            return now.is_plain and now.schema == self.schema and now.files.keys() >= set(self._removed)
        if self._depends_on_rows:
            return now.version == self.snapshot.version
        return now.is_plain and now.schema == self.schema

    def _commit(self, now: Snapshot | None) -> None:
        context = self.context
        marks = [] if self.is_repeatable else [Transaction(app_id(context.writer), self.number(context), now_millis())]
        notes = CommitProperties({"userMetadata": self.commit_note()}, max_commit_retries=0, app_transactions=marks)
        schema = Schema.from_json(self._written.json())
        if now is None:
            options = self.folder.object_store_options()
            create_table_with_add_actions(
                self.folder.object_store_address,
                schema,
                self._added,
                partition_by=self._partition_by,
                storage_options=options,
                commit_properties=notes,
            )
            return
        removed = [RemoveAction(unquote(now.files[file]), self._changes_data, now_millis()) for file in self._removed]
        mode = "overwrite" if self._replaces_files else "append"
        now.table.create_write_transaction(
            [*self._added, *removed], mode, schema, self._partition_by, commit_properties=notes
        )

    def close(self) -> None:
        if self.folder.is_read_only:
            return
        with suppress(OSError), self._held:
            if not (self._may_be_committed and self._added):
                self._staging.remove_tree()
        if self.snapshot is None:
            self.folder.remove_if_empty()


def _keys_sought(edits: Sequence[Change]) -> list[DataFrame]:
    """One scan finds the files of all edits that go by the same key."""
    by_key: dict[tuple[str, ...], DataFrame] = {}
    for change in edits:
        key = tuple(change.key)
        by_key[key] = by_key[key].union(keys_of(change)) if key in by_key else keys_of(change)
    return list(by_key.values())


def _nullable(schema: T.StructType) -> T.StructType:
    """A new table allows nulls everywhere, since a later batch may have them where this one has none."""
    return T.StructType([T.StructField(field.name, field.dataType) for field in schema.toNullable()])
