"""Finding damage that Spark would notice and DuckDB would not. Spark then gets the file, and has the last word."""

import struct
import zlib
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from envelope_engine import storage
from envelope_engine.errors import NeedsSpark
from envelope_engine.storage import Location

# Arrow is stricter about a page's structure than DuckDB. For so little, decoding twice takes no time.
DECODED_TWICE_BYTES = 4 << 20
BLOCKS_AT_ONCE, BATCH_ROWS, BUFFER_BYTES = 4096, 4096, 1 << 16


def check_hadoop_checksums(paths: Sequence[Location]) -> None:
    """Spark leaves `.<name>.crc` beside a local file that it writes, and checks the file against it."""
    for path in paths:
        sums = path.with_name(f".{path.name}.crc")
        if isinstance(path, Path) and sums.is_file() and not _has_checksums(path, sums.read_bytes()):
            raise NeedsSpark(f"the file {path.name}, which differs from the checksums in {sums.name}")


def _has_checksums(path: Path, stored: bytes) -> bool:
    """They are a mark, the size of a block, and each block's CRC-32."""
    size, found = int.from_bytes(stored[4:8]), array("I")
    if not (stored.startswith(b"crc\0") and 0 < size <= 1 << 16):
        return False
    with path.open("rb") as file:
        while data := memoryview(file.read(size * BLOCKS_AT_ONCE)):
            found.extend([zlib.crc32(data[at : at + size]) for at in range(0, len(data), size)])
    return struct.pack(f">{len(found)}I", *found) == stored[8:]


def check_parquet(footers: Mapping[Location, Any]) -> None:
    groups = {path: list(map(footer.row_group, range(footer.num_row_groups))) for path, footer in footers.items()}
    chunks = {path: [g.column(n) for g in found for n in range(g.num_columns)] for path, found in groups.items()}
    is_small = sum(chunk.total_compressed_size for found in chunks.values() for chunk in found) <= DECODED_TWICE_BYTES

    def check(path: Location) -> None:
        footer = footers[path]
        # DuckDB does not look at gzip's checksums.
        is_decoded = is_small or any(chunk.compression == "GZIP" for chunk in chunks[path])
        if (
            sum(group.num_rows for group in groups[path]) != footer.num_rows
            or [chunk.path_in_schema for chunk in chunks[path]] != footer.schema.names * len(groups[path])
            or (is_decoded and not _decodes(path, footer))
        ):
            raise NeedsSpark(f"the Parquet file {path.name}, which seems damaged")

    storage.each(check, footers)


def _decodes(path: Location, footer: Any) -> bool:
    try:
        with storage.open_bytes(path) as file:
            batches = pq.ParquetFile(file, metadata=footer, pre_buffer=False, buffer_size=BUFFER_BYTES).iter_batches(
                BATCH_ROWS
            )
            return bool(sum(batch.num_rows for batch in batches) == footer.num_rows)
    except (pa.ArrowException, OSError, UnicodeError):
        return False
