"""Reading CSV as text. The survey has checked the files, and expressions type the values."""

import codecs
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileOptions
from envelope_engine.runtime.native.database import Database, QueryFailed
from envelope_engine.runtime.native.files import FILE, check_names, listed, naming_files
from envelope_engine.runtime.native.sql.rules import text_literal
from envelope_engine.runtime.native.sql.tables import Relation, projection

MAX_ROW_BYTES = 8 << 20
# Python and Java map each of their bytes alike.
ENCODINGS = ("utf-8", "iso8859-1", "iso8859-15", "cp1252")


def read_regular(
    database: Database, paths: Sequence[Location], schema: StructType, options: FileOptions, names_files: bool
) -> Relation:
    """Only for files that the survey found regular. In others, DuckDB drops spaces and misses headers."""
    # No regular row is corrupt.
    width = len(schema) - (options["columnNameOfCorruptRecord"] in schema.names)
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(width))
    dialect = (
        f"""delim = {text_literal(str(options["sep"]))}, quote = '"', escape = '"', header = {options["header"]}"""
    )
    sizes = f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {MAX_ROW_BYTES}"
    settings = f"auto_detect = false, {naming_files(names_files)}, compression = 'none', {sizes}"
    source = f"read_csv({listed(database, paths)}, columns = {{{columns}}}, {dialect}, {settings})"
    values = [f"c{n}" if n < width else "CAST(NULL AS STRING)" for n in range(len(schema))] + [FILE] * names_files
    schema = StructType([*schema, *[StructField(FILE, StringType())] * names_files])
    return Relation(f"SELECT {', '.join(projection(values))} FROM {source}", schema)


def batches(paths: Sequence[Location], schema: StructType, options: FileOptions) -> Iterator[Any]:
    """Arrow reads stray quotes, blank lines and mixed line ends as Spark does."""
    from pyarrow import csv

    check_names(paths)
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
