"""The `filesystem` output."""

import posixpath
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Generic

import pyarrow as pa

from envelope_engine import storage
from envelope_engine.columns import find_names
from envelope_engine.context import Context
from envelope_engine.inputs import text_files
from envelope_engine.outputs import ownership
from envelope_engine.outputs.base import OptionsT, Output, Replaces, Staged, refuse_lost_update, replaced_by
from envelope_engine.outputs.folder import Folder, Replacing, Transaction
from envelope_engine.outputs.merging import may_drop_partitions, replaces_touched, what_it_replaces
from envelope_engine.outputs.receipts import Receipt
from envelope_engine.planners.base import Change
from envelope_engine.runtime.session import FileOptions
from envelope_engine.spec.options.outputs import FilesystemOutputOptions, Partitioning
from envelope_engine.storage import Location

# Spark's default drops the microseconds.
TIMESTAMP_FORMAT = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
REPLACING: dict[Replaces, Replacing] = {"nothing": "none", "partitions": "touched", "all": "all"}


class StagedFiles(Staged, Generic[OptionsT]):
    keeps_receipts = True
    # A pattern for the names of its data files.
    own_files: str

    def __init__(
        self, context: Context, options: OptionsT, folder: Folder, changes: Sequence[Change], only_touched: bool
    ) -> None:
        self.context, self.options, self.folder = context, options, folder
        self.replaces = replaced_by(changes, only_touched)
        self.replacing = REPLACING[self.replaces]
        folder.check_usable()
        if context.may_repeat:
            ownership.refuse_inside_a_table(folder.path)
        self.transaction = Transaction(folder, f"{context.writer}{context.batch or ''}")

    def describe(self, location: str, partition_by: Sequence[str]) -> None:
        says_which = partition_by and self.replacing != "none"
        self.location = location + (what_it_replaces(self.replacing == "touched") if says_which else "")

    @contextmanager
    def writing(self) -> Iterator[Location]:
        """A new folder for the runtime to write in."""
        written = self.transaction.staging / secrets.token_hex(4)
        try:
            yield written
            self.transaction.add(written)
        except BaseException:
            self.close()
            raise

    def earlier(self) -> Receipt | None:
        return self.folder.receipt_of(self.transaction.key, self.folder.files())

    def receipts(self) -> list[Receipt]:
        return list(map(Receipt.read, self.folder.receipts().values()))

    def verify(self) -> None:
        if self.replacing != "none":
            self._check(self.folder.files())

    def _check(self, present: list[str]) -> None:
        if self.replacing == "none":
            return
        written = self.transaction.partitions
        if self.replacing == "all":
            ownership.refuse_foreign(self.folder.path, present, self.own_files)
        else:
            touched = (name for name in present if posixpath.dirname(name) in written)
            ownership.refuse_foreign_files(self.folder.path, touched, self.own_files)
        assert isinstance(self.options, Partitioning)
        if self.replacing == "all" and not may_drop_partitions(self.context, self.options):
            ownership.refuse_dropping(ownership.dropped_partitions(present, written))
        refuse_lost_update(self.context, self.options, lambda: present)

    def publish(self) -> None:
        self.is_repeat = not self.transaction.publish(
            self.replacing, self._check, self.context.may_repeat, self.receipt
        )

    def close(self) -> None:
        self.transaction.close()


class StagedFolder(StagedFiles[FilesystemOutputOptions]):
    def has_stored_rows(self) -> bool:
        files = (file for file in storage.sizes_under(self.folder.path) if re.fullmatch(self.own_files, file.name))
        return any(map(self._has_rows, files))

    def _has_rows(self, file: Location) -> bool:
        with suppress(OSError, EOFError, pa.ArrowException):  # What cannot be read may be precious.
            if self.options.format == "parquet":
                return bool(storage.parquet_footer(file).num_rows)
            lines = text_files.lines(self.context.session, file, errors="replace")
            return next(islice(lines, self.options.header, None), None) is not None
        return True


class FilesystemOutput(Output[FilesystemOutputOptions]):
    def repair(self) -> None:
        Folder(self.options.path).repair()

    def version(self, context: Context) -> object:
        return Folder(self.options.path).files()

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        options = self.options
        only_touched = bool(options.partition_by) and replaces_touched(context, options)
        staged = StagedFolder(context, options, Folder(options.path), changes, only_touched)
        staged.own_files = ownership.data_files(options.format)
        staged.describe(options.path, options.partition_by)
        staged.rows = 0
        for change in changes:
            with staged.writing() as written:
                partition_by = find_names(change.rows, options.partition_by)
                chosen = spark_options(options, len(change.rows.columns) - len(partition_by))
                staged.rows += context.session.write(change.rows, options.format, written, chosen, partition_by)
        return staged


def spark_options(options: FilesystemOutputOptions, width: int) -> FileOptions:
    chosen: dict[str, str | bool | None] = {"compression": options.compression}
    if options.format != "parquet":
        chosen["dateFormat"] = options.date_format
        chosen["timestampFormat"] = options.timestamp_format or f"{TIMESTAMP_FORMAT}XXX"
        chosen["timestampNTZFormat"] = options.timestamp_format or TIMESTAMP_FORMAT
    if options.format == "csv":
        chosen |= {
            "header": options.header,
            "sep": options.separator,
            "quote": options.quote,
            "escape": options.quote if options.escape is None else options.escape,
            "escapeQuotes": options.escape_quotes,
            "quoteAll": options.quote_all,
            # A lone null would be an empty line, which Spark leaves out.
            "nullValue": options.null_value or (options.quote * 2 if width == 1 else ""),
            # Spark trims values by default.
            "ignoreLeadingWhiteSpace": False,
            "ignoreTrailingWhiteSpace": False,
        }
    return {name: value for name, value in chosen.items() if value is not None}
