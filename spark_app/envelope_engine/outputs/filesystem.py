"""The `filesystem` output."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic

from envelope_engine.columns import find_names
from envelope_engine.context import Context
from envelope_engine.outputs.base import OptionsT, Output, Staged, refuse_lost_update
from envelope_engine.outputs.folder import Folder, Replacing, Transaction
from envelope_engine.outputs.merging import replaces_touched, what_it_replaces
from envelope_engine.planners.base import Change
from envelope_engine.runtime.session import FileOptions
from envelope_engine.spec.options.outputs import FilesystemOutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.storage import Location

# Spark's default drops the microseconds.
TIMESTAMP_FORMAT = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"


class StagedFiles(Staged, Generic[OptionsT]):
    def __init__(
        self, context: Context, options: OptionsT, folder: Folder, changes: Sequence[Change], only_touched: bool
    ) -> None:
        self.context, self.options = context, options
        overwrites = any(change.mutation is Mutation.OVERWRITE for change in changes)
        self.replacing: Replacing = "none" if not overwrites else "touched" if only_touched else "all"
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

    def publish(self) -> None:
        def check(present: list[str]) -> None:
            if self.replacing != "none":
                refuse_lost_update(self.context, self.options, lambda: present)

        self.transaction.publish(self.replacing, check, self.context.may_repeat)

    def close(self) -> None:
        self.transaction.close()


class FilesystemOutput(Output[FilesystemOutputOptions]):
    def repair(self) -> None:
        Folder(self.options.path).repair()

    def version(self, context: Context) -> object:
        return Folder(self.options.path).files()

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        options = self.options
        only_touched = bool(options.partition_by) and replaces_touched(context, options)
        staged = StagedFiles(context, options, Folder(options.path), changes, only_touched)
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
