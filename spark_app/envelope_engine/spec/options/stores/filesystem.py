"""Options of the `filesystem` input and output."""

from typing import Literal, Self

from pydantic import model_validator

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.options.base import Count, is_deferred, key
from envelope_engine.spec.options.inputs import Consistency, Incremental, IncrementalOptions
from envelope_engine.spec.options.outputs import OutputOptions, Partitioning
from envelope_engine.spec.options.planners import Ability, Mutation
from envelope_engine.spec.options.registry import Allowed, any_value, built_in
from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.spec.options.values import AnyPath, Character, Encoding, Separator, check_formats

NATIVE_FORMATS: Allowed = {"format": {"csv", "json", "parquet"}, "separator": {",", ";", "\t", "|"}}
NATIVE_WRITING = NATIVE_FORMATS | any_value(
    *("path", "header", "partition_by", "overwrites", "compression"),
    *("quote", "escape", "quote_all", "null_value", "date_format", "timestamp_format"),
)
NATIVE_READING = (
    NATIVE_FORMATS
    | {"format": {"csv", "json", "parquet", "text"}}
    | any_value(
        *("path", "header", "translator", "mode", "encoding", "date_format", "timestamp_format"),
        *("nan_value", "positive_infinity", "negative_infinity", "max_columns", "max_malformed_logged"),
        *("declared_schema", "infer_schema", "keep_empty_rows", "null_value", "skip_rows"),
        *("decimal_separator", "thousands_separator", "incremental", "merges_by_name"),
        *("quote", "escape", "comment", "ignore_leading_ws", "ignore_trailing_ws"),
    )
)


@built_in("filesystem", "connectors.filesystem.input:FilesystemInput", native=NATIVE_READING)
class FilesystemInputOptions(IncrementalOptions):
    """Reads a file, a folder or a glob. Files ending in .gz, .bz2 and the like are decompressed."""

    takes_new_files = True

    path: AnyPath = key(None, "A file, a folder or a glob with `*`, `?`, `[ab]` or `{a,b}`.")
    format: Literal["parquet", "csv", "json", "text", "orc", "avro"] = key(None, "The files' format.")
    stream: bool = key(None, "Take each new file of the folder or the glob once, in a micro-batch.", False)
    declared_schema: SchemaOptions | None = key("schema", "csv, json: the columns' names and types.", None)
    translator: TranslatorOptions | None = key(None, "text: turns each line into fields. Unset, it is `value`.", None)
    mode: Literal["FAILFAST", "PERMISSIVE", "DROPMALFORMED"] = key(
        None, "csv, json: a malformed row fails the run, keeps nulls for what is wrong, or is dropped.", "FAILFAST"
    )
    encoding: Encoding = key(None, "csv: the files' encoding.", "UTF-8")
    header: bool = key(None, "csv: the first row names the columns.", False)
    merges_by_name: bool = key(
        "merge-by-name", "csv: the files' headers may differ. A column that a file lacks is null there.", False
    )
    separator: Separator | None = key(
        None, "csv: the separator. Unset, it is a comma, or the `;`, tab or `|` that a header plainly uses.", None
    )
    quote: Character = key(None, "csv: the quote character, or empty for none.", '"')
    escape: Character | None = key(None, "csv: escapes a quote inside quotes. Unset, quotes are doubled.", None)
    comment: Character = key(None, "csv: lines that start with this character are skipped.", "")
    infer_schema: bool = key("infer-schema", "csv: give columns the type that all their values fit.", False)
    keep_empty_rows: bool = key("keep-empty-rows", "csv: read a row of bare separators as a row of nulls.", False)
    ignore_leading_ws: bool = key("ignore-leading-ws", "csv: trim white space before values.", False)
    ignore_trailing_ws: bool = key("ignore-trailing-ws", "csv: trim white space after values.", False)
    null_value: str | list[str] = key("null-value", "csv: the text that stands for null, or a list of such.", "")
    skip_rows: int | None = key(
        "skip-rows", "csv: how many lines stand above the header or the rows, in each file.", None, ge=0, le=10**6
    )
    decimal_separator: Literal[".", ","] | None = key(
        "decimal-separator", "csv: what stands before a number's fraction. Unset, a point.", None
    )
    thousands_separator: Literal["", ".", ",", " ", "'"] | None = key(
        "thousands-separator", "csv: what groups digits in threes. Unset, a point if decimals have a comma.", None
    )
    nan_value: str = key("nan-value", "csv: the text that stands for NaN.", "NaN")
    positive_infinity: str = key("positive-infinity", "csv: the text that stands for infinity.", "Inf")
    negative_infinity: str = key("negative-infinity", "csv: the text that stands for negative infinity.", "-Inf")
    date_format: str | None = key("date-format", "csv, json: a Spark datetime pattern. Unset, ISO 8601.", None)
    timestamp_format: str | None = key("timestamp-format", "csv, json: the same for timestamps.", None)
    max_columns: Count = key("max-columns", "csv: the most columns that a row may have.", 20480)
    max_chars_per_column: int = key("max-chars-per-column", "csv: the longest value, or -1 for any.", -1, ge=-1)
    max_malformed_logged: int = key("max-malformed-logged", "csv: has no effect, as in Spark since 2.2.", 10)

    @property
    def has_errored(self) -> bool:
        return self.translator is not None

    @property
    def consistency(self) -> Consistency:
        return "snapshot"

    @property
    def reads_only_local_files(self) -> bool:
        return "://" not in self.path

    @property
    def is_stream(self) -> bool:
        return self.stream is True

    @property
    def null_values(self) -> list[str]:
        return list(filter(None, [self.null_value] if isinstance(self.null_value, str) else self.null_value))

    @property
    def thousands(self) -> str:
        usual = "." if self.decimal_separator == "," else ""
        return usual if self.thousands_separator is None else self.thousands_separator

    @classmethod
    def gather(cls, data: Tree) -> Tree:
        if data.get("format") == "input-format":
            raise ValueError("Hadoop input formats are not supported; use format = text with a translator, or a plugin")
        return super().gather(data)

    def files(self) -> dict[str, str]:
        return {"path": self.path}

    @model_validator(mode="after")
    def _options_fit_format(self) -> Self:
        check_formats(self, self.format)
        if self.thousands == (self.decimal_separator or ".") and not is_deferred(self.thousands):
            raise ValueError("'thousands-separator' must differ from 'decimal-separator', which is a point unless set")
        if self.is_stream and self.format in ("csv", "json"):
            self.require("with 'stream', so that every micro-batch has the same columns", "declared_schema")
        if self.merges_by_name is True and self.header is False:
            raise ValueError("'merge-by-name' needs 'header: true'")
        if self.translator and isinstance(self.incremental, Incremental) and self.incremental.column:
            raise ValueError("with a translator, 'incremental' takes new files and no 'column'")
        if self.translator and self.translator.takes_bytes:
            raise ValueError(
                f"lines of text cannot hold {self.translator.type}; use a translate deriver on a binary column"
            )
        return self


@built_in("filesystem", "connectors.filesystem.output:FilesystemOutput", native=NATIVE_WRITING)
class FilesystemOutputOptions(Partitioning, OutputOptions):
    """Writes files into a folder."""

    accepts = frozenset({Mutation.INSERT, Mutation.OVERWRITE})
    folder_holds = "files"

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

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset({Ability.SLICE} if self.partition_by else ())

    @classmethod
    def envelope_defaults(cls, written: Tree, drops_partitions: bool) -> Tree:
        return super().envelope_defaults(written, drops_partitions and "partition.by" in written)

    @model_validator(mode="after")
    def _options_fit_format(self) -> Self:
        check_formats(self, self.format)
        return self
