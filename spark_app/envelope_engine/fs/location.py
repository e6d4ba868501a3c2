"""The one interface to a file or a folder, wherever it lies."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, ClassVar, NamedTuple, Self
from uuid import uuid4

import pyarrow.parquet as pq

from envelope_engine.core.errors import RunError

# Raises if the lock was lost.
Confirm = Callable[[], None]


class FileStatus(NamedTuple):
    size: int
    modified: float
    # Differs whenever the content does. Only an object store has one.
    tag: str | None = None


class Location(ABC):
    """A path on a disk, in object storage or in HDFS. `str` gives it as Spark takes it, and `Storage` makes one."""

    # Whether only Spark's JVM has the configuration and the login that reach it.
    needs_jvm: ClassVar[bool] = False
    # As in a dry run. It holds for every location that is made from this one.
    is_read_only: bool

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @property
    @abstractmethod
    def name(self) -> str:
        """Empty for a whole disk or bucket."""

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.name).suffixes

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(PurePosixPath(self.name).stem + suffix)

    def within(self, folder: "Location") -> str:
        return str(self)[len(str(folder).rstrip("/")) + 1 :]

    def resolved(self) -> Self:
        """Absolute, and without links."""
        return self

    @property
    def local(self) -> Path | None:
        """For what only this machine's disks offer, such as links and the exchange of two folders."""
        return None

    def through_fsspec(self) -> tuple[Callable[[], Any] | None, str]:
        """For DuckDB: what makes a client with no cache, if it needs one, and the address under that client."""
        return None, str(self)

    @property
    def object_store_address(self) -> str:
        """For a library such as delta-rs, which has a client of its own."""
        return str(self)

    def object_store_options(self) -> dict[str, str]:
        return {}

    def explain(self, error: BaseException) -> str | None:
        """For a failure of the store's client, whose own words name neither the store nor the cure."""
        return None

    def is_a_falter(self, error: OSError) -> bool:
        """Whether the store failed to answer, as opposed to refusing."""
        return error.errno == errno.EIO

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def status(self) -> FileStatus: ...

    def statuses(self, names: Collection[str]) -> dict[str, FileStatus]:
        """Of these files in this folder."""
        return {name: (self / name).status() for name in names}

    @abstractmethod
    def entries(self) -> dict[str, bool]:
        """The names in this folder, and whether each is a folder."""

    def names(self) -> list[str]:
        """Empty if there is no such folder. Asking first would not do, since another run may remove it meanwhile."""
        try:
            return list(self.entries())
        except (FileNotFoundError, NotADirectoryError):
            return []

    def lister(self) -> "Callable[[Location], dict[str, bool]]":
        """Gives the `entries` of any folder under this one. An object store lists them all at once."""
        return lambda folder: folder.entries()

    @abstractmethod
    def sizes_under(self) -> "dict[Location, int]":
        """Every file at any depth with its bytes, sorted by path. A missing folder has none."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]:
        """The paths that a whole pattern matches in this location's file system."""

    @abstractmethod
    def open_bytes(self) -> AbstractContextManager[IO[bytes]]:
        """For reading."""

    def read_bytes(self) -> bytes:
        with self.open_bytes() as file:
            return file.read()

    def parquet_footer(self) -> Any:
        with self.open_bytes() as file:
            return pq.read_metadata(file)

    def check_writable(self) -> None:
        """Every method that changes something calls it first."""
        if self.is_read_only:
            raise RunError(f"that would change {self}, which only `envelope run` may do")

    @abstractmethod
    def write_whole(self, content: bytes) -> None:
        """Readers never see half of the file."""

    @abstractmethod
    def upload(self, file: Path) -> None:
        """Makes this a copy of a file on this machine."""

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def move_to(self, destination: "Location") -> None:
        """Within one file system. The destination appears whole. In object storage the source may outlive a crash."""

    @abstractmethod
    def remove(self) -> None:
        """A file. A missing one is no error."""

    @abstractmethod
    def remove_tree(self) -> None: ...

    @abstractmethod
    def remove_if_empty(self) -> None: ...

    @abstractmethod
    def locked(self, wait: bool = True) -> AbstractContextManager[Confirm]:
        """A lock of this name, which ends with its process. Without `wait`, a held one raises BlockingIOError."""

    def take_rights(self, model: "Location") -> bool:
        """Gets the owner, group and permissions of `model`, if that exists. If it cannot, it is made private."""
        return True

    def flush(self) -> None:  # noqa: B027
        """Without it, a power cut could keep a rename and lose the data."""

    def partial_sibling(self) -> Self:
        """A new name in the same folder, which Spark does not read."""
        return self.with_name(f".{uuid4().hex}.partial")

    def save(self, content: bytes, owner: str) -> None:
        """As `write_whole`, and a failure names the key or the target whose file it is."""
        try:
            self.write_whole(content)
        except OSError as error:
            raise RunError(f"{owner}: cannot write {self}: {self.explain(error) or error.strerror or error}") from None


def abandoned(locks: Iterable[Location]) -> Iterator[Location]:
    """The locks that no live process holds. Each is held while the caller cleans up after its owner."""
    for lock in list(locks):
        with suppress(BlockingIOError), lock.locked(wait=False):
            yield lock
