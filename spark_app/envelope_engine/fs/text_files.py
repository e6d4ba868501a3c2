"""Opening an input's text files on the driver, to look at them before the runtime reads them."""

import bz2
import codecs
import gzip
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import IO, Any

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location

# Hadoop's own framings, which only its codecs read.
HADOOP_CODECS = (".deflate", ".lz4", ".snappy", ".zst")
UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open}
# The allocator reuses memory of this size. A line may go on for several more before it is cut.
CHUNK_BYTES, CHUNKS_A_LINE = 1 << 20, 8
# With less, RE2 is many times slower on a row of some hundred columns.
PATTERN_BYTES = 128 << 20
NOT_TEXT_BY_NAME = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb"), "an Excel workbook, not text; save it as CSV"),
    **dict.fromkeys((".7z", ".rar", ".tar", ".tgz", ".xz"), "an archive, not text; unpack it, or use gzip"),
    ".ods": "a spreadsheet, not text; save it as CSV",
    ".zip": "a zip archive, not text; unpack it, or use gzip",
}
NOT_TEXT_BY_START = {
    b"PK\x03\x04": "a zip archive or an Excel workbook, not text; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook, not text; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; rename it to end in .gz",
    b"PAR1": "Parquet, not text; set format to parquet",
    b"Obj\x01": "Avro, not text; set format to avro",
    b"%PDF": "a PDF, not text",
}


def is_compressed(path: Location) -> bool:
    return path.suffix.lower() in (*UNPACKERS, *HADOOP_CODECS)


def refuse_archives(paths: Iterable[Location]) -> None:
    """By name, since some encodings take any bytes for text."""
    for path in paths:
        if what := NOT_TEXT_BY_NAME.get(path.suffix.lower()):
            raise RunError(f"{path} is {what}")
        if path.suffix.lower() in HADOOP_CODECS and path.suffix not in HADOOP_CODECS:
            raise RunError(f"{path} is compressed; rename it to end in {path.suffix.lower()}")


def what_it_is(path: Location) -> str | None:
    """For a file that turned out not to be text."""
    with open_bytes(path) as file:
        start = file.read(8)
    return next((what for mark, what in NOT_TEXT_BY_START.items() if start.startswith(mark)), None)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


@contextmanager
def open_bytes(path: Location) -> Iterator[IO[bytes]]:
    unpack: Callable[[IO[bytes]], Any] = UNPACKERS.get(path.suffix.lower(), nullcontext)
    with path.open_bytes() as file, unpack(file) as unpacked:
        yield unpacked


@contextmanager
def reading(path: Location, encoding: str = "UTF-8", cure: str = "save it as UTF-8") -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise RunError(f"{path} is {what_it_is(path) or f'not {encoding} text; {cure}'}") from None
    except (OSError, EOFError) as error:
        raise RunError(
            f"{path} cannot be read: {path.explain(error) or getattr(error, 'strerror', None) or error}"
        ) from None


def chunks(path: Location) -> Iterator[bytes]:
    """Whole lines at a time, without a byte-order mark."""
    with open_bytes(path) as file:
        chunk = file.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
        while chunk := chunk + file.readline(CHUNKS_A_LINE * CHUNK_BYTES):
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
    """By RE2, which releases the interpreter's lock. Raises OverflowError if the pattern is too large for it."""
    return _compiled(pattern).search(chunk) is not None


@lru_cache(maxsize=8)
def _compiled(pattern: str) -> Any:
    """It keeps the states of its automaton from chunk to chunk."""
    import re2  # Only runs that read text need it.

    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, PATTERN_BYTES
    options.never_capture, options.log_errors = True, False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise OverflowError from error
