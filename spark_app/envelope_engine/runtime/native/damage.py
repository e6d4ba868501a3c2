"""Finding damage that Spark would notice and DuckDB would not. Spark then gets the file, and has the last word."""

import os
import struct
import zlib
from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.files import listed
from envelope_engine.runtime.native.page_headers import pages_add_up

# Arrow is stricter about a page's structure than DuckDB. For so little, decoding twice takes no time.
DECODED_TWICE_BYTES = 4 << 20
BLOCKS_AT_ONCE, BATCH_ROWS, BUFFER_BYTES = 4096, 4096, 1 << 16


def check_hadoop_checksums(paths: Sequence[Location]) -> None:
    """Spark leaves `.<name>.crc` beside a local file that it writes, and checks the file against it."""
    for path in paths:
        sums = path.with_name(f".{path.name}.crc")
        if path.local and sums.is_file() and not _has_checksums(path.local, sums.read_bytes()):
            raise NeedsSpark(f"the file {path.name}, which differs from the checksums in {sums.name}")


def _has_checksums(path: Path, stored: bytes) -> bool:
    """A checksum file holds a mark, the size of a block, and each block's CRC-32."""
    size, found = int.from_bytes(stored[4:8]), array("I")
    if not (stored.startswith(b"crc\0") and 0 < size <= 1 << 16):
        return False
    with path.open("rb") as file:
        while data := memoryview(file.read(size * BLOCKS_AT_ONCE)):
            found.extend([zlib.crc32(data[at : at + size]) for at in range(0, len(data), size)])
    return struct.pack(f">{len(found)}I", *found) == stored[8:]


class Chunk(NamedTuple):
    """One column of one row group."""

    group: int
    group_rows: int
    column: str
    compression: str
    start: int
    size: int
    values: int
    # As text, if the footer has them.
    least: str | None
    most: str | None
    nulls: int | None


def chunks_of(database: Database, paths: Sequence[Location]) -> dict[Location, list[Chunk]]:
    """Through DuckDB, because Arrow ends the process at some damage to this part of a footer."""
    start = "least(nullif(dictionary_page_offset, 0), data_page_offset)"
    columns = (
        f"file_name, row_group_id, row_group_num_rows, path_in_schema, compression, {start}, total_compressed_size, "
        "num_values, stats_min_value, stats_max_value, stats_null_count"
    )
    by_address: dict[str, list[Chunk]] = {database.address(path): [] for path in paths}
    query = f"SELECT {columns} FROM parquet_metadata({listed(database, paths)}) ORDER BY row_group_id, column_id"
    for address, *chunk in database.rows(query) if paths else ():
        by_address[address].append(Chunk(*chunk))
    return {path: by_address[database.address(path)] for path in paths}


def check_decimal_types(database: Database, footers: Mapping[Location, Any]) -> None:
    """A footer states a decimal's size twice. Arrow goes by one of them, and DuckDB by the other."""
    paths = [path for path, footer in footers.items() if any(leaf.precision > 0 for leaf in footer.schema)]
    stated = "format('DecimalType(scale={}, precision={})', coalesce(scale, 0), precision)"
    differs = f"logical_type LIKE 'Decimal%' AND logical_type <> {stated}"
    if paths and database.rows(f"SELECT 1 FROM parquet_schema({listed(database, paths)}) WHERE {differs} LIMIT 1"):
        raise NeedsSpark("a Parquet file whose footer seems damaged")


def rows_in(chunks: Sequence[Chunk]) -> int:
    return sum({chunk.group: chunk.group_rows for chunk in chunks}.values())


def check_parquet(footers: Mapping[Location, Any], chunks: Mapping[Location, Sequence[Chunk]]) -> None:
    is_small = sum(chunk.size for found in chunks.values() for chunk in found) <= DECODED_TWICE_BYTES

    def check(path: Location) -> None:
        footer, own = footers[path], chunks[path]
        leaves = list(footer.schema)
        paths = [leaf.path.replace(", ", ".") for leaf in leaves]
        # DuckDB does not look at gzip's checksums.
        is_decoded = is_small or any(chunk.compression == "GZIP" for chunk in own)
        if (
            rows_in(own) != footer.num_rows
            or [chunk.column.replace(", ", ".") for chunk in own] != paths * footer.num_row_groups
            or any(
                chunk.values != chunk.group_rows
                for chunk, leaf in zip(own, cycle(leaves))
                if not leaf.max_repetition_level
            )
            or not (is_decoded or _has_whole_pages(path, own))
            or not _decodes(path, footer, None if is_decoded else _unbounded_decimals(own, leaves))
        ):
            raise NeedsSpark(f"the Parquet file {path.name}, which seems damaged")

    in_parallel(check, footers)


def _unbounded_decimals(chunks: Sequence[Chunk], leaves: Sequence[Any]) -> list[str]:
    """DuckDB gives no bound that the type cannot hold."""
    filled = ((chunk, leaf) for chunk, leaf in zip(chunks, cycle(leaves)) if chunk.nulls != chunk.values)
    unbounded = (leaf for chunk, leaf in filled if None in (chunk.least, chunk.most))
    return list({leaf.path for leaf in unbounded if leaf.precision > 0})


def _has_whole_pages(path: Location, chunks: Sequence[Chunk]) -> bool:
    with path.open_bytes() as file:

        def read(size: int, offset: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        reader = partial(os.pread, file.fileno()) if path.local else read
        return all(pages_add_up(reader, chunk.start, chunk.size, chunk.values) for chunk in chunks)


def _decodes(path: Location, footer: Any, columns: list[str] | None) -> bool:
    """None stands for all columns."""
    if columns == []:
        return True
    try:
        with path.open_bytes() as file:
            opened, rows = pq.ParquetFile(file, metadata=footer, pre_buffer=False, buffer_size=BUFFER_BYTES), 0
            for batch in opened.iter_batches(BATCH_ROWS, columns=columns):
                batch.validate(full=True)  # It finds a decimal that its type cannot hold.
                rows += batch.num_rows
            return bool(rows == footer.num_rows)
    except (pa.ArrowException, OSError, UnicodeError):
        return False
