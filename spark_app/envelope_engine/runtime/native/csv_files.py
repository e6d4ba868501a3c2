"""Reading CSV as text. The survey has checked the files, and expressions type the values."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StructType

from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileOptions
from envelope_engine.runtime.native.database import Database, QueryFailed
from envelope_engine.runtime.native.files import check_names, listed
from envelope_engine.runtime.native.sql.rules import text_literal
from envelope_engine.runtime.native.sql.tables import Relation

MAX_ROW_BYTES = 8 << 20


def read_regular(database: Database, paths: Sequence[Location], schema: StructType, options: FileOptions) -> Relation:
    """Only for files that the survey found regular. In others, DuckDB drops spaces and misses headers."""
    columns = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(len(schema)))
    dialect = (
        f"""delim = {text_literal(str(options["sep"]))}, quote = '"', escape = '"', header = {options["header"]}"""
    )
    sizes = f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {MAX_ROW_BYTES}"
    settings = f"auto_detect = false, hive_partitioning = false, compression = 'none', {sizes}"
    return Relation(f"FROM read_csv({listed(database, paths)}, columns = {{{columns}}}, {dialect}, {settings})", schema)


def batches(paths: Sequence[Location], schema: StructType, options: FileOptions) -> Iterator[Any]:
    """Arrow reads stray quotes, blank lines and mixed line ends as Spark does."""
    from pyarrow import csv

    check_names(paths)
    names = [f"c{index}" for index in range(len(schema))]
    reading = csv.ReadOptions(column_names=names, block_size=MAX_ROW_BYTES)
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
