"""The `filesystem` output."""

from collections.abc import Sequence
from dataclasses import dataclass

from envelope_engine.columns import find_names
from envelope_engine.context import Context
from envelope_engine.outputs.base import Output, Staged
from envelope_engine.outputs.folder import Folder, Transaction
from envelope_engine.planners.base import Change
from envelope_engine.runtime.session import FileOptions
from envelope_engine.spec.options.outputs import FilesystemOutputOptions
from envelope_engine.spec.options.planners import Mutation

# Spark's default drops the microseconds.
TIMESTAMP_FORMAT = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"


@dataclass
class StagedFiles(Staged):
    transaction: Transaction
    overwrite: bool
    location: str
    rows: int | None

    def publish(self) -> None:
        self.transaction.publish(self.overwrite)

    def close(self) -> None:
        self.transaction.close()


class FilesystemOutput(Output[FilesystemOutputOptions]):
    def repair(self) -> None:
        Folder(self.options.path).repair()

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        transaction = Transaction(Folder(self.options.path), context.run_id, context.step)
        count = 0
        try:
            for change in changes:
                written = transaction.staging / "written"
                partition_by = find_names(change.rows, self.options.partition_by)
                options = spark_options(self.options, len(change.rows.columns) - len(partition_by))
                count += context.session.write(change.rows, self.options.format, written, options, partition_by)
                transaction.add(written)
        except BaseException:
            transaction.close()
            raise
        overwrite = any(change.mutation is Mutation.OVERWRITE for change in changes)
        return StagedFiles(transaction, overwrite, self.options.path, count)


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
