"""An object, or a prefix that serves as a folder."""

import errno
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Self

import pyarrow.parquet as pq

from envelope_engine.fs.leases import ObjectLease
from envelope_engine.fs.location import Confirm, FileStatus, Location
from envelope_engine.fs.objects.bucket import Bucket, Entry, StoreFailure
from envelope_engine.fs.objects.stores import ObjectStores, root_and_key

READ_AHEAD_BYTES = 4 << 20
NOT_EMPTY = 409


@dataclass(frozen=True)
class ObjectLocation(Location):
    # As in `gs://lake/`.
    root: str
    # With no slash at its end. Empty for the whole bucket.
    key: str
    stores: ObjectStores = field(compare=False, repr=False)
    is_read_only: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return self.root + self.key

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=self._prefix + name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key.rpartition("/")[0])

    @property
    def bucket(self) -> Bucket:
        return self.stores.bucket(self.root)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    def through_fsspec(self) -> tuple[Callable[[], Any], str]:
        from envelope_engine.fs.objects.through_fsspec import ObjectFileSystem  # Slow to import.

        return partial(ObjectFileSystem, self.stores), str(self)

    @property
    def object_store_address(self) -> str:
        return self.bucket.delta_root + self.key

    def object_store_options(self) -> dict[str, str]:
        return self.bucket.delta_options(self.key)

    def is_a_falter(self, error: OSError) -> bool:
        return isinstance(error, StoreFailure) and (error.answer.status or 500) in (408, 429, *range(500, 600))

    def _own_object(self) -> Entry | None:
        with suppress(FileNotFoundError):
            return self.bucket.head(self.key) if self.key else Entry.folder("")
        return None

    def _has_any_under(self) -> bool:
        return bool(self.bucket.listing(self._prefix, limit=1))

    def exists(self) -> bool:
        return bool(self._own_object()) or self._has_any_under()

    def is_dir(self) -> bool:
        return self._has_any_under() or bool((own := self._own_object()) and own.is_folder)

    def is_file(self) -> bool:
        return bool((own := self._own_object()) and not own.is_folder)

    def status(self) -> FileStatus:
        return self.bucket.head(self.key).status

    def _children(self) -> dict[str, Entry]:
        """A folder hides an empty object of its name, which some tools leave to stand for it."""
        found = self.bucket.listing(self._prefix, is_deep=False)
        if not (found or self.is_dir()):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        ranked = sorted(found, key=lambda entry: (bool(entry.status.size), entry.is_folder))
        return {name: entry for entry in ranked if (name := entry.key[len(self._prefix) :].strip("/"))}

    def statuses(self, names: Collection[str]) -> dict[str, FileStatus]:
        listed = self._children() if len(names) > 1 else {}
        return {name: listed[name].status if name in listed else (self / name).status() for name in names}

    def entries(self) -> dict[str, bool]:
        return {name: entry.is_folder for name, entry in sorted(self._children().items())}

    def lister(self) -> Callable[[Location], dict[str, bool]]:
        tree: dict[str, dict[str, bool]] = defaultdict(dict)
        for entry in self.bucket.listing(self._prefix):
            key, is_folder = entry.key.rstrip("/"), entry.is_folder
            while len(key) > len(self.key):
                key, _, name = key.rpartition("/")
                tree[key][name], is_folder = is_folder or tree[key].get(name, False), True
        return lambda folder: tree[root_and_key(str(folder))[1]]

    def sizes_under(self) -> dict[Location, int]:
        found = sorted(self.bucket.listing(self._prefix))
        return {replace(self, key=entry.key): entry.status.size for entry in found if not entry.is_folder}

    def glob(self, pattern: str) -> list[str]:
        from fsspec.utils import glob_translate

        root, wanted = root_and_key(pattern)
        found = self.stores.bucket(root).listing(re.split(r"[*?\[]", wanted)[0])
        with_folders = {key for entry in found for key in accumulate(entry.key.rstrip("/").split("/"), "{}/{}".format)}
        return [root + key for key in sorted(filter(re.compile(glob_translate(wanted)).match, with_folders))]

    def open_bytes(self) -> IO[bytes]:
        file = self.stores.reader.open(self.bucket, self.key)
        return io.BufferedReader(file, min(READ_AHEAD_BYTES, file.size + 1))

    def read_bytes(self) -> bytes:
        return self.bucket.read(self.key)[0]

    def parquet_footer(self) -> Any:
        return pq.read_metadata(self.stores.reader.open(self.bucket, self.key))

    def _changing(self, with_all_under: bool = False) -> Bucket:
        self.check_writable()
        self.stores.reader.forget(str(self), with_all_under)
        return self.bucket

    def write_whole(self, content: bytes) -> None:
        self._changing().write(self.key, io.BytesIO(content), len(content))

    def upload(self, file: Path) -> None:
        with file.open("rb") as source:
            self._changing().write(self.key, source, file.stat().st_size)

    def make_folder(self) -> None:
        """A folder comes with its first object."""
        self.check_writable()

    def move_to(self, destination: Location) -> None:
        self.check_writable()
        assert isinstance(destination, ObjectLocation)
        self.bucket.reach(self.key)
        destination._changing().copy_from(destination.key, self.bucket, self.key)
        self.remove()

    def remove(self) -> None:
        self._changing().delete_if_there(self.key)

    def remove_tree(self) -> None:
        self._changing(with_all_under=True).delete_all(f"{self.key}/")
        self.remove_if_empty()

    def remove_if_empty(self) -> None:
        """Hadoop leaves an object for each folder, and a hierarchical namespace has real ones."""
        self.check_writable()
        marker = self.bucket.folder_marker(self.key)
        try:
            if self.key and self.bucket.head(marker).is_folder:
                under = self.bucket.listing(self._prefix, limit=2)
                if all(entry.key == marker for entry in under):
                    self.bucket.delete(marker)
        except FileNotFoundError:
            pass
        except StoreFailure as error:
            if error.answer.status != NOT_EMPTY:
                raise

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[Confirm]:
        self.check_writable()
        lease = ObjectLease(self.bucket, self.key)
        with lease.held(wait):
            yield lease.confirm
