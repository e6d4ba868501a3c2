"""Reading a text file as one row for each line."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.native.files import check_names


def batches(paths: Sequence[Location]) -> Iterator[Any]:
    import pyarrow.compute as pc

    check_names(paths)
    for path in paths:
        for chunk in text_files.chunks(path):
            if len(chunk) >= 2 * text_files.CHUNK_BYTES - 3:
                raise NeedsSpark(f"the very long lines of {path.name}")
            ended = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
            ended = ended.removesuffix(b"\n")
            try:
                lines = pc.split_pattern(text_files.as_array(ended), b"\n").values.cast(pa.string())
            except pa.ArrowInvalid:
                raise NeedsSpark(f"the file {path.name}, which is not UTF-8") from None
            yield pa.record_batch([lines], ["value"])
