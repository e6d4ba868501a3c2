"""Locks that end with their process and leave nothing behind."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from envelope_engine.hdfs import HdfsPath
from envelope_engine.outputs.leases import HdfsLease, S3Lease
from envelope_engine.storage import Location

MAX_ATTEMPTS = 1000


@contextmanager
def locked(path: Location, wait: bool = True) -> Iterator[Callable[[], None]]:
    """Raises BlockingIOError if it is held and `wait` is false. Gives a function that raises if the lock was lost."""
    if not isinstance(path, Path):
        lease = HdfsLease(path) if isinstance(path, HdfsPath) else S3Lease(path)
        with lease.held(wait):
            yield lease.confirm
        return
    try:
        with _acquire(path, wait):
            try:
                yield lambda: None
            finally:
                path.unlink(missing_ok=True)
    finally:
        with suppress(OSError):  # The last one out removes the folder.
            path.parent.rmdir()


def abandoned(locks: Iterable[Location]) -> Iterator[Location]:
    """Those that no live process holds. Each is held while the caller cleans up after its owner."""
    for path in list(locks):
        with suppress(BlockingIOError), locked(path, wait=False):
            yield path


def _acquire(path: Path, wait: bool) -> IO[bytes]:
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(MAX_ATTEMPTS):
        # The holder before us removes the file and its folder, perhaps between any two of these lines.
        with suppress(FileNotFoundError):
            with suppress(FileExistsError):
                path.parent.mkdir()
            file = path.open("ab")
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    return file
            except BaseException:
                file.close()
                raise
            file.close()
    raise OSError(f"the lock {path} keeps disappearing")
