"""Files on this machine's disks, and on volumes that are mounted."""

import fcntl
import glob
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

import pyarrow.parquet as pq

from envelope_engine.fs.location import Confirm, FileStatus, Location

MAX_LOCK_ATTEMPTS = 1000


@dataclass(frozen=True)
class LocalLocation(Location):
    path: Path
    is_read_only: bool = field(default=False, compare=False)

    def _at(self, path: Path) -> Self:
        return type(self)(path, self.is_read_only)

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Self:
        return self._at(self.path / name)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> Self:
        return self._at(self.path.parent)

    def resolved(self) -> Self:
        return self._at(self.path.resolve())

    @property
    def local(self) -> Path:
        return self.path

    def through_fsspec(self) -> tuple[Callable[[], Any] | None, str]:
        return None, os.path.abspath(self.path)  # noqa: PTH100

    def exists(self) -> bool:
        return self.path.exists()

    def is_dir(self) -> bool:
        return self.path.is_dir()

    def is_file(self) -> bool:
        return self.path.is_file()

    def status(self) -> FileStatus:
        found = self.path.stat()
        return FileStatus(found.st_size, found.st_mtime)

    def entries(self) -> dict[str, bool]:
        return {entry.name: entry.is_dir() for entry in os.scandir(self.path)}

    def sizes_under(self) -> dict[Location, int]:
        return {self._at(path): path.stat().st_size for path in sorted(self.path.rglob("*")) if path.is_file()}

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern)  # noqa: PTH207

    def open_bytes(self) -> IO[bytes]:
        return self.path.open("rb")

    def parquet_footer(self) -> Any:
        return pq.read_metadata(self.path)

    def write_whole(self, content: bytes) -> None:
        self.parent.make_folder()
        partial = self.partial_sibling()
        partial.path.touch()
        partial.take_rights(self)
        partial.path.write_bytes(content)
        partial.flush()
        partial.move_to(self)

    def upload(self, file: Path) -> None:
        self.parent.make_folder()
        shutil.copyfile(file, self.path)

    def make_folder(self) -> None:
        self.check_writable()
        self.path.mkdir(parents=True, exist_ok=True)

    def move_to(self, destination: Location) -> None:
        self.check_writable()
        destination.parent.make_folder()
        self.path.replace(str(destination))

    def remove(self) -> None:
        self.check_writable()
        self.path.unlink(missing_ok=True)

    def remove_tree(self) -> None:
        self.check_writable()
        shutil.rmtree(self.path, ignore_errors=True)

    def remove_if_empty(self) -> None:
        self.check_writable()
        with suppress(OSError):
            self.path.rmdir()

    def take_rights(self, model: Location) -> bool:
        self.check_writable()
        if not (model.local and model.exists()):
            return True
        wanted = model.local.stat()
        try:
            os.chown(self.path, wanted.st_uid if os.geteuid() == 0 else -1, wanted.st_gid)
            # With its access control lists.
            shutil.copystat(model.local, self.path)
            os.utime(self.path)
        except OSError:
            with suppress(OSError):  # Some file systems have no permissions.
                self.path.chmod(self.path.stat().st_mode & 0o700)
            return False
        return self.path.stat().st_uid == wanted.st_uid

    def flush(self) -> None:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[Confirm]:
        self.check_writable()
        try:
            with _acquire(self.path, wait):
                try:
                    yield lambda: None
                finally:
                    self.remove()
        finally:
            self.parent.remove_if_empty()


def _acquire(path: Path, wait: bool) -> IO[bytes]:
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(MAX_LOCK_ATTEMPTS):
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
