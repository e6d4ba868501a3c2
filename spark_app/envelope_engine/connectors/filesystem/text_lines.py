"""A text file's lines on the driver, also where only Hadoop's codecs can unpack it."""

import io
from collections.abc import Iterator

from envelope_engine.fs.location import Location
from envelope_engine.fs.text_files import HADOOP_CODECS, is_utf8, open_bytes
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.session import Session


def lines(session: Session, path: Location, encoding: str = "UTF-8", errors: str = "strict") -> Iterator[str]:
    """With their line ends, and without a byte-order mark."""
    if path.suffix in HADOOP_CODECS:
        session.needs_spark(f"the compressed file {path.name}")
        for row in session.files.read("text", FileSet([path]), None, {}).selectExpr("binary(value)").toLocalIterator():
            yield bytes(row[0]).decode(encoding, errors) + "\n"
        return
    with open_bytes(session.files.unpacked(path)) as file:
        yield from io.TextIOWrapper(file, "utf-8-sig" if is_utf8(encoding) else encoding, errors, newline="")
