"""Opening an input's text files on the driver, to look at them before the runtime reads them."""

import bz2
import codecs
import gzip
import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from envelope_engine import storage
from envelope_engine.errors import RunError
from envelope_engine.runtime.session import FileSet, Session
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.files import read_text
from envelope_engine.storage import Location

# Hadoop's own framings, which only its codecs read.
HADOOP_CODECS = (".deflate", ".lz4", ".snappy", ".zst")
UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open}
CHUNK_BYTES = 8 << 20


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


@contextmanager
def open_bytes(path: Location) -> Iterator[IO[bytes]]:
    unpack: Callable[[IO[bytes]], Any] = UNPACKERS.get(path.suffix, nullcontext)
    with storage.open_bytes(path) as file, unpack(file) as unpacked:
        yield unpacked


@contextmanager
def reading(path: Location, encoding: str = "UTF-8", cure: str = "save it as UTF-8") -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise RunError(f"{path} is not {encoding} text; {cure}") from None
    except (OSError, EOFError) as error:
        raise RunError(
            f"{path} cannot be read: {storage.explain(error) or getattr(error, 'strerror', None) or error}"
        ) from None


def lines(session: Session, path: Location, encoding: str = "UTF-8", errors: str = "strict") -> Iterator[str]:
    """With their line ends, and without a byte-order mark."""
    if path.suffix in HADOOP_CODECS:
        session.needs_spark(f"the compressed file {path.name}")
        for row in session.read("text", FileSet([path]), None, {}).selectExpr("binary(value)").toLocalIterator():
            yield bytes(row[0]).decode(encoding, errors) + "\n"
        return
    with open_bytes(path) as file:
        yield from io.TextIOWrapper(file, "utf-8-sig" if is_utf8(encoding) else encoding, errors, newline="")


def chunks(path: Location) -> Iterator[bytes]:
    """Whole lines at a time, without a byte-order mark."""
    with open_bytes(path) as file:
        chunk = file.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
        while chunk := chunk + file.readline(CHUNK_BYTES):
            yield chunk
            chunk = file.read(CHUNK_BYTES)


def utf8_chunks(path: Location) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for chunk in chunks(path):
        if not chunk.isascii() or decoder.getstate()[0]:
            decoder.decode(chunk)
        yield chunk
    decoder.decode(b"", final=True)


def matches(chunk: bytes, pattern: str) -> bool:
    """By RE2, which releases the interpreter's lock. `pa.array` would copy the chunk and import pandas."""
    import pyarrow.compute as pc

    buffers = [None, pa.py_buffer(struct.pack("=qq", 0, len(chunk))), pa.py_buffer(chunk)]
    return bool(pc.match_substring_regex(pa.Array.from_buffers(pa.large_binary(), 1, buffers), pattern)[0].as_py())


def small_text(path: str) -> str:
    """A file that belongs to the configuration, such as a query or a schema."""
    try:
        return read_text(Path(path))
    except ConfigError as error:
        raise RunError(f"{path}: {error}") from None
