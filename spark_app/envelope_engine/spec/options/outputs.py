"""Options of outputs."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from envelope_engine.spec.model import Model, Name, key
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.values import AnyPath, Character, Separator, check_formats
from envelope_engine.spec.registry import Options, built_in


class OutputOptions(Options):
    kind = "output"
    accepts: ClassVar[frozenset[Mutation]] = frozenset(Mutation)

    @property
    def mutations(self) -> frozenset[Mutation]:
        """What it accepts with these options."""
        return self.accepts


class TableOutputOptions(OutputOptions):
    """An output whose rows a planner can read."""


class Partitioning(Model):
    partition_by: list[Name] = key("partition.by", "The columns to partition by.", [])
    overwrites: Literal["all", "touched"] | None = key(
        "overwrite.partitions",
        "Which partitions `overwrite` replaces. Unset, dropping one is refused; in Hive, or if Spark's overwrite mode "
        "is dynamic, touched.",
        None,
    )


@built_in("filesystem", "outputs.filesystem:FilesystemOutput")
class FilesystemOutputOptions(Partitioning, OutputOptions):
    """Writes files into a folder."""

    accepts = frozenset({Mutation.INSERT, Mutation.OVERWRITE})

    path: AnyPath = key(None, "The folder.")
    format: Literal["parquet", "csv", "json"] = key(None, "The files' format.")
    compression: Literal["none", "gzip", "bzip2", "lz4", "snappy", "deflate", "zstd"] | None = key(
        None, "The codec. Unset, Parquet uses snappy and the others none.", None
    )
    header: bool = key(None, "csv: write the columns' names first.", False)
    separator: Separator = key(None, "csv: the separator.", ",")
    quote: Character = key(None, "csv: the quote character.", '"')
    escape: Character | None = key(None, "csv: escapes a quote inside quotes. Unset, quotes are doubled.", None)
    escape_quotes: bool = key("escape-quotes", "csv: quote every value that holds a quote.", True)
    quote_all: bool = key("quote-all", "csv: quote every value.", False)
    null_value: str = key("null-value", "csv: the text that stands for null.", "")
    date_format: str | None = key("date-format", "csv, json: a Spark datetime pattern. Unset, ISO 8601.", None)
    timestamp_format: str | None = key(
        "timestamp-format", "csv, json: the same for timestamps. Unset, ISO 8601 with microseconds.", None
    )

    def files(self) -> dict[str, str]:
        return {"path": self.path}

    @model_validator(mode="after")
    def _options_fit_format(self) -> Self:
        check_formats(self, self.format)
        return self


@built_in("log", "outputs.log:LogOutput")
class LogOutputOptions(OutputOptions):
    """Writes each row as a line of the driver's log."""

    accepts = frozenset({Mutation.INSERT})

    delimiter: str = key(None, "What stands between two values.", ",")
    level: Literal["TRACE", "DEBUG", "INFO", "WARN", "ERROR"] = key(None, "The level. INFO and above show.", "INFO")
