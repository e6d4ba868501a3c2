"""Reading a text file as one row for each line."""

import codecs
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileOptions
from envelope_engine.runtime.native.files import check_names

# The last is the separator that stands for none.
UNUSUAL, MAX_PLAIN_LINE = b"\r\x00\x01", 1 << 20
AS_CSV: FileOptions = {
    "sep": "\x01",
    "header": False,
    **dict.fromkeys(("quote", "escape", "columnNameOfCorruptRecord"), ""),
    **dict.fromkeys(("ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace"), False),
}


def are_plain(paths: Sequence[Location]) -> bool:
    """Whether a reader of CSV with one column gives exactly their lines."""

    def is_plain(chunk: bytes) -> bool:
        last_line = len(chunk) - chunk.rfind(b"\n", 0, -1)
        has_empty_line = chunk.startswith(b"\n") or text_files.matches(chunk, r"\n\n")
        is_unusual = chunk.startswith(codecs.BOM_UTF8) or any(mark in chunk for mark in UNUSUAL)
        return last_line < MAX_PLAIN_LINE and not (has_empty_line or is_unusual)

    try:
        return all(path.local and all(map(is_plain, text_files.utf8_chunks(path))) for path in paths)
    except UnicodeError:
        return False


def batches(paths: Sequence[Location]) -> Iterator[Any]:
    import pyarrow.compute as pc

    check_names(paths)
    for path in paths:
        for chunk in text_files.chunks(path):
            if len(chunk) >= (1 + text_files.CHUNKS_A_LINE) * text_files.CHUNK_BYTES - 3:
                raise NeedsSpark(f"the very long lines of {path.name}")
            ended = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
            ended = ended.removesuffix(b"\n")
            try:
                lines = pc.split_pattern(_as_array(ended), b"\n").values.cast(pa.string())
            except pa.ArrowInvalid:
                raise NeedsSpark(f"the file {path.name}, which is not UTF-8") from None
            yield pa.record_batch([lines], ["value"])


def _as_array(chunk: bytes) -> Any:
    """Of one value. `pa.array` would copy the chunk and import pandas."""
    buffers = [None, pa.py_buffer(struct.pack("=qq", 0, len(chunk))), pa.py_buffer(chunk)]
    return pa.Array.from_buffers(pa.large_binary(), 1, buffers)
