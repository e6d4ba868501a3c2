"""Reading CSV as text. The survey has checked the files, and expressions type the values."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileOptions, FileSet
from envelope_engine.runtime.native.database import Database, QueryFailed
from envelope_engine.runtime.native.files import FILE, check_names, listed, naming_files, place_of
from envelope_engine.runtime.native.sql.rules import text_literal
from envelope_engine.runtime.native.sql.tables import Relation, projection

MAX_ROW_BYTES = 8 << 20
# Python and Java map each of their bytes alike.
ENCODINGS = ("utf-8", "iso8859-1", "iso8859-15", "cp1252")
USUAL_DIALECT = {"quote": '"', "escape": '"', "comment": ""} | dict.fromkeys(
    ("ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace"), False
)
WHITE_SPACE = "chr(0) || " + text_literal("".join(map(chr, range(1, 33))))


def read_regular(
    database: Database, paths: Sequence[Location], schema: StructType, options: FileOptions, names_files: bool
) -> Relation:
    """Only for files that the survey found regular. In others, DuckDB drops spaces and misses headers."""
    # No regular row is corrupt.
    width = len(schema) - (options["columnNameOfCorruptRecord"] in schema.names)
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(width))
    delimiter, quote, escape = (text_literal(str(options[name])) for name in ("sep", "quote", "escape"))
    dialect = f"delim = {delimiter}, quote = {quote}, escape = {escape if options['quote'] else quote}"
    dialect += f", header = {options['header']}"
    sizes = f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {MAX_ROW_BYTES}"
    settings = f"auto_detect = false, {naming_files(names_files)}, compression = 'none', {sizes}"
    source = f"read_csv({listed(database, paths)}, columns = {{{columns}}}, {dialect}, {settings})"
    values = [_trimmed(f"c{n}", options) if n < width else "CAST(NULL AS STRING)" for n in range(len(schema))] + [
        FILE
    ] * names_files
    schema = StructType([*schema, *[StructField(FILE, StringType())] * names_files])
    return Relation(f"SELECT {', '.join(projection(values))} FROM {source}", schema)


def _trimmed(text: str, options: FileOptions) -> str:
    """Most values have nothing to trim, and a look at one letter tells so."""
    for option, end, trim in (("ignoreLeadingWhiteSpace", "1", "ltrim"), ("ignoreTrailingWhiteSpace", "-1", "rtrim")):
        if options[option]:
            text = f"CASE WHEN {text}[{end}] <= ' ' THEN nullif({trim}({text}, {WHITE_SPACE}), '') ELSE {text} END"
    return text


def without_comments(files: FileSet, mark: str, folder: LocalLocation) -> FileSet:
    """Copies, with no empty lines either. DuckDB would take a mark within a line for a comment too."""
    passed_over, copies = re.compile(rb"(?m)^(?:%b.*\n?|\r?\n)" % re.escape(mark.encode())), list[Location]()
    for path in files.paths:
        copies.append(copy := place_of(path, folder))
        with copy.path.open("wb") as file:
            file.writelines(passed_over.sub(b"", chunk) for chunk in text_files.chunks(path))
    return replace(files, paths=copies)


def batches(paths: Sequence[Location], schema: StructType, options: FileOptions) -> Iterator[Any]:
    """Arrow reads stray quotes, blank lines and mixed line ends as Spark does."""
    from pyarrow import csv

    check_names(paths)
    if any(options[name] != usual for name, usual in USUAL_DIALECT.items()):
        raise NeedsSpark("CSV with unusual rows, and with comments, trimming or its own quotes")
    if (encoding := codecs.lookup(str(options["encoding"])).name) not in ENCODINGS:
        raise NeedsSpark(f"CSV in {encoding}")
    names = [f"c{index}" for index in range(len(schema))]
    reading = csv.ReadOptions(column_names=names, block_size=MAX_ROW_BYTES, encoding=encoding)
    parsing = csv.ParseOptions(delimiter=options["sep"], newlines_in_values=True)
    texts = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    for path in paths:
        header_rows = int(options["header"])
        with path.open_bytes() as file:
            try:
                for batch in csv.open_csv(file, reading, parsing, texts):
                    yield batch.slice(header_rows)
                    header_rows = 0 if batch.num_rows else header_rows
            except pa.ArrowInvalid as error:
                if "Empty CSV file" not in str(error):
                    raise QueryFailed(f"{path}: {error}") from error
