"""The `filesystem` output."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import pyarrow as pa

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.core.spellings import TIMESTAMP_FORMAT
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileOptions
from envelope_engine.sdk.columns import find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders import ownership
from envelope_engine.sdk.folders.folder import Folder
from envelope_engine.sdk.folders.staged_files import StagedFiles
from envelope_engine.sdk.outputs import Output, Staged
from envelope_engine.sdk.partitions import replaces_touched
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.stores.filesystem import FilesystemOutputOptions


class StagedFolder(StagedFiles[FilesystemOutputOptions]):
    def has_stored_rows(self) -> bool:
        files = (file for file in self.folder.path.sizes_under() if re.fullmatch(self.own_files, file.name))
        if self.replaces == "slice":
            return bool(self.partitions_of_slice(self.folder.files()))
        return any(map(self._has_rows, files))

    def _has_rows(self, file: Location) -> bool:
        with suppress(OSError, EOFError, pa.ArrowException):  # What cannot be read may be precious.
            if self.options.format == "parquet":
                return bool(file.parquet_footer().num_rows)
            lines = text_lines.lines(self.context.session, file, errors="replace")
            return next(islice(lines, self.options.header, None), None) is not None
        return True


class FilesystemOutput(Output[FilesystemOutputOptions]):
    def repair(self, context: Context) -> None:
        Folder(context.storage.locate(self.options.path)).repair()

    def version(self, context: Context) -> object:
        return Folder(context.storage.locate(self.options.path)).files()

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        options = self.options
        only_touched = bool(options.partition_by) and replaces_touched(context, options)
        staged = StagedFolder(context, options, Folder(context.storage.locate(options.path)), changes, only_touched)
        staged.own_files = ownership.data_files(options.format)
        staged.describe(options.path, options.partition_by)
        staged.rows = 0
        for change in changes:
            with staged.writing() as written:
                partition_by = find_names(change.rows, options.partition_by)
                chosen = spark_options(options, len(change.rows.columns) - len(partition_by))
                staged.rows += context.session.files.write(change.rows, options.format, written, chosen, partition_by)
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
            # Spark's default is two double quotes, whatever the quote is.
            "emptyValue": options.quote * 2,
            # Spark trims values by default.
            "ignoreLeadingWhiteSpace": False,
            "ignoreTrailingWhiteSpace": False,
        }
    return {name: value for name, value in chosen.items() if value is not None}
