"""Writing files on the native runtime, as Spark would."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from envelope_engine.columns import column
from envelope_engine.runtime import native_text
from envelope_engine.runtime.native_stream import Stream
from envelope_engine.runtime.session import FileOptions
from envelope_engine.storage import Location, make_folder

ROW_GROUP_BYTES = 64 << 20


def write(stream: Stream, file_format: str, folder: Location, options: FileOptions) -> int:
    """One file, from the stream of results. Sail's own writer deals batches out to four files, which loses order."""
    rows = stream.rows
    make_folder(folder)
    if file_format == "parquet":
        return _write_parquet(stream, folder / "part-00000.snappy.parquet")
    separator = str(options.get("sep"))
    line = native_text.csv_line(rows.schema, separator) if file_format == "csv" else native_text.json_line(rows.schema)
    count = 0
    with (folder / f"part-00000.{file_format}").open("wb") as file:
        if options.get("header"):
            file.write(f"{native_text.csv_header(rows.schema, separator)}\n".encode())
        for batch in stream.batches([F.concat(line, F.lit("\n"))]):
            lines = batch.column(0).cast(pa.large_binary())
            together = pa.LargeListArray.from_arrays([0, len(lines)], lines)
            file.write(pc.binary_join(together, pa.scalar(b"", pa.large_binary()))[0].as_buffer())
            count += len(lines)
    return count


def _write_parquet(stream: Stream, path: Location) -> int:
    schema = to_arrow_schema(T.StructType([T.StructField(field.name, field.dataType) for field in stream.rows.schema]))
    group: list[Any] = []
    count = size = 0
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="snappy", store_schema=False) as writer:
        for batch in stream.batches([column(name) for name in schema.names]):
            group.append(batch.rename_columns(schema.names).cast(schema))
            count, size = count + batch.num_rows, size + batch.nbytes
            if size > ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return count
