"""Objects as files that can be read at any position, in few requests."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from envelope_engine.fs.objects.bucket import Bucket, StoreFailure

SMALL_OBJECT_BYTES, REMEMBERED_BYTES = 256 << 10, 128 << 20
RANGE_NOT_SATISFIABLE = 416


class Version(NamedTuple):
    size: int
    tag: str | None
    # All of a small object.
    start: bytes


class ObjectReader:
    def __init__(self) -> None:
        self._known: dict[str, Version] | None = None
        self._room, self._lock = 0, threading.Lock()

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """For a batch that opens each file several times, and meanwhile changes objects only through `Location`."""
        self._known, self._room = {}, REMEMBERED_BYTES
        try:
            yield
        finally:
            self._known = None

    def forget(self, address: str, with_all_under: bool = False) -> None:
        with self._lock:
            if known := self._known:
                for each in [each for each in known if each.startswith(address)] if with_all_under else [address]:
                    known.pop(each, None)

    def open(self, bucket: Bucket, key: str) -> "ObjectFile":
        known, address = self._known, bucket.root + key
        if known is None or (version := known.get(address)) is None:
            version = _opened(bucket, key)
            with self._lock:
                if known is not None:
                    is_kept = len(version.start) == version.size <= self._room
                    self._room -= version.size * is_kept
                    known[address] = version if is_kept else version._replace(start=b"")
        return ObjectFile(bucket, key, version)


def _opened(bucket: Bucket, key: str) -> Version:
    """A small object takes one request."""
    try:
        start, tag = bucket.read(key, range(SMALL_OBJECT_BYTES))
    except StoreFailure as error:
        if error.answer.status != RANGE_NOT_SATISFIABLE:
            raise
        return Version(0, None, b"")
    return Version(len(start) if len(start) < SMALL_OBJECT_BYTES else bucket.head(key).status.size, tag, start)


class ObjectFile(io.RawIOBase):
    """One version of an object. It reads nothing ahead."""

    def __init__(self, bucket: Bucket, key: str, version: Version) -> None:
        self._bucket, self._key, self._version, self._position = bucket, key, version, 0
        self.size = version.size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        first = self._position
        end = self.size if size is None or size < 0 else min(self.size, first + size)
        content = self._version.start[first:end]
        if missing := range(first + len(content), end):
            rest, tag = self._bucket.read(self._key, missing)
            if tag != self._version.tag or len(rest) != len(missing):
                raise OSError(f"{self._bucket.root}{self._key} changed while it was read")
            content += rest
        self._position += len(content)
        return content

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        memoryview(buffer).cast("B")[: len(content)] = content
        return len(content)
