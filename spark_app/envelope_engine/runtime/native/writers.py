"""Writing files as Spark would."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.quoting import quote
from envelope_engine.core.spellings import NULL_PARTITION
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.file_access import FieldIds, FileOptions
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.partitions import WRITTEN_TYPES, folder_name
from envelope_engine.runtime.native.sql.json_writing import Spelling
from envelope_engine.runtime.native.sql.rules import Value, let, text_literal
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.sql.to_text import as_text
from envelope_engine.runtime.native.types import STRING, TIMES, TIMESTAMP, check_schema, parts_of, sql_name

# A row group is built in memory, so long values need a bound in bytes. A larger dictionary saves few bytes, and is
# built for each row group before it is given up.
PARQUET = "FORMAT parquet, ROW_GROUP_SIZE_BYTES '32MB', DICTIONARY_SIZE_LIMIT 8192, WRITE_BLOOM_FILTER false"
TABLE_FILE_BYTES = 64 << 20
# By Spark's name for a codec: DuckDB's, and what it adds to a file's name.
PARQUET_CODECS = {
    "snappy": ("snappy", ".snappy"),
    "gzip": ("gzip", ".gz"),
    "zstd": ("zstd", ".zstd"),
    "none": ("uncompressed", ""),
}
TEXT_CODECS = {"none": ("none", ""), "gzip": ("gzip", ".gz")}
Columns = Mapping[str, Value]


@dataclass(frozen=True)
class _Writing:
    """How the columns that are no partitions become a file."""

    selected: Callable[[Columns], list[str]]
    settings: str
    ending: str


def write(
    database: Database,
    table: Relation,
    file_format: str,
    folder: Location,
    options: FileOptions,
    partition_by: Sequence[str],
) -> int:
    """One file in the rows' order, or one for each partition."""
    codecs = PARQUET_CODECS if file_format == "parquet" else TEXT_CODECS
    if (codec := str(options.get("compression", next(iter(codecs))))) not in codecs:
        raise NeedsSpark(f"{file_format} compressed with {codec}")
    compression, mark = codecs[codec]
    if file_format == "parquet":
        writing = _Writing(_for_parquet, f"{PARQUET}, COMPRESSION {compression}", f"{mark}.parquet")
    else:
        settings = f"FORMAT csv, QUOTE '', ESCAPE '', HEADER {bool(options.get('header'))}, COMPRESSION {compression}"
        lines = _Csv(options).line if file_format == "csv" else lambda columns: [Spelling(options).object(columns)]
        writing = _Writing(lines, settings, f".{file_format}{mark}")
    return _copy(database, table, folder, writing, partition_by, "")


def write_table_files(
    database: Database, table: Relation, folder: Location, partition_by: Sequence[str], ids: FieldIds | None = None
) -> None:
    """In any order, and of a size at which a later change rewrites little."""
    settings = f"{PARQUET}, COMPRESSION snappy"
    settings += f", FIELD_IDS {{{', '.join(_numbered(ids))}}}" if ids else ""
    sizes = (
        f"FILE_SIZE_BYTES {TABLE_FILE_BYTES}, FILENAME_PATTERN 'part-{{i}}', PRESERVE_ORDER false, OVERWRITE_OR_IGNORE"
    )
    _copy(database, table, folder, _Writing(_for_parquet, settings, ".parquet"), partition_by, sizes)


def _numbered(ids: FieldIds) -> list[str]:
    return [
        f"{text_literal(name)}: {{{', '.join([f'__duckdb_field_id: {number}', *_numbered(within)])}}}"
        for name, (number, within) in ids.items()
    ]


def _copy(
    database: Database, table: Relation, folder: Location, writing: _Writing, partition_by: Sequence[str], sizes: str
) -> int:
    """For an object store, the files are written here first."""
    check_schema(table.schema)
    columns = dict(zip(table.schema.names, table.values("r"), strict=True))
    keys = [f"{_as_partition(columns.pop(name))} AS envelope_partition_{n}" for n, name in enumerate(partition_by)]
    if not columns:
        raise NeedsSpark("partitions by every column")
    query = (table.unsorted() if keys else table).select([*writing.selected(columns), *keys])
    names = ", ".join(key.rpartition(" ")[2] for key in keys)
    name, layout = (
        ("duckdb", f"PARTITION_BY ({names})") if keys else ("" if sizes else f"part-00000{writing.ending}", sizes)
    )
    with tempfile.TemporaryDirectory(dir=database.scratch) as scratch:
        local = folder if folder.local else LocalLocation(Path(scratch))
        local.make_folder()
        address = text_literal(database.address(local / name))
        [[count]] = database.rows(
            f"COPY ({query}) TO {address} ({', '.join(filter(None, [writing.settings, layout]))})"
        )
        if keys:
            _rename_partitions(local / name, partition_by, writing.ending)
        if local is not folder:
            in_parallel(lambda file: (folder / file.within(local)).upload(Path(str(file))), local.sizes_under())
    return int(count)


def _as_partition(value: Value) -> str:
    """The letter keeps DuckDB from taking the text for its own name of null."""
    if value.type not in WRITTEN_TYPES:
        raise NeedsSpark(f"partitions by a {value.type.simpleString()}")
    return f"'v' || coalesce(nullif({as_text(value)}, ''), '{NULL_PARTITION}')"


def _rename_partitions(written: Location, partition_by: Sequence[str], ending: str) -> None:
    for number, file in enumerate(sorted(written.sizes_under(), key=str)):
        values = (unquote(name.partition("=v")[2]) for name in file.parent.within(written).split("/"))
        folder = written.parent / "/".join(map(folder_name, partition_by, values))
        folder.make_folder()
        file.move_to(folder / f"part-{number:05}{ending}")
    written.remove_tree()


def _for_parquet(columns: Columns) -> list[str]:
    return [f"{_stored(value)} AS {quote(name)}" for name, value in columns.items()]


def _stored(value: Value) -> str:
    """In Parquet, a timestamp with no zone is another type."""
    if value.type == TIMESTAMP:
        return f"make_timestamptz(epoch_us({value.sql}))"
    return (
        f"CAST({value.sql} AS {sql_name(value.type, 'TIMESTAMPTZ')})"
        if TIMESTAMP in parts_of(value.type)
        else value.sql
    )


class _Csv:
    def __init__(self, options: FileOptions) -> None:
        self.options = options
        self.separator, self.quote, self.escape = (str(options[key]) for key in ("sep", "quote", "escape"))
        self.null = str(options["nullValue"])
        is_usual = self.quote in ('"', "'") and self.escape in (self.quote, "\\") and options["escapeQuotes"]
        if not (is_usual and re.fullmatch(rf"[\w/-]*|\\N|{self.quote * 2}", self.null)):
            raise NeedsSpark("CSV with such quotes, or such a null")

    def _needs_quotes(self, position: int) -> str:
        """A line that starts with # could be taken for a comment."""
        always = "|" * bool(self.options["quoteAll"])
        return rf"{always}[{self.separator}{self.quote}\r\n]|^$" + "|^#" * (position == 0)

    def _quoted(self, text: str) -> str:
        mark, escape = text_literal(self.quote), text_literal(self.escape)
        text = text if self.escape == self.quote else f"replace({text}, {escape}, {text_literal(self.escape * 2)})"
        return f"{mark} || replace({text}, {mark}, {text_literal(self.escape + self.quote)}) || {mark}"

    def _name(self, position: int, name: str) -> str:
        escaped = name.replace(self.quote, self.escape + self.quote)
        return self.quote + escaped + self.quote if re.search(self._needs_quotes(position), name) else name

    def _cell(self, position: int, value: Value) -> str:
        def written(text: str) -> str:
            needs_quotes = f"regexp_matches({text}, {text_literal(self._needs_quotes(position))})"
            return f"CASE WHEN {needs_quotes} THEN {self._quoted(text)} ELSE {text} END"

        text, quotes_all = Spelling(self.options).text(value), self.options["quoteAll"]
        is_plain = value.type not in (STRING, *TIMES) and not quotes_all
        null = self.quote + self.null + self.quote if quotes_all and self.null != self.quote * 2 else self.null
        return f"coalesce({text if is_plain else let(written, text)}, {text_literal(null)})"

    def line(self, columns: Columns) -> list[str]:
        """Under the header as its name."""
        cells = ", ".join(self._cell(*each) for each in enumerate(columns.values()))
        header = self.separator.join(self._name(*each) for each in enumerate(columns))
        return [f"concat_ws({text_literal(self.separator)}, {cells}) AS {quote(header)}"]
