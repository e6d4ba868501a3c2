"""File locks that end with their process and leave nothing behind."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

MAX_ATTEMPTS = 1000


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Raises BlockingIOError if it is held and `wait` is false. The last one out removes the lock's folder."""
    with _acquire(path, wait):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()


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
