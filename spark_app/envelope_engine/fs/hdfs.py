"""HDFS for the driver, through the Hadoop client in Spark's JVM. So both have one configuration and one login."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self
from urllib.parse import urlsplit

from pyspark import SparkContext

from envelope_engine.core.errors import RunError
from envelope_engine.fs.java_errors import as_os_errors
from envelope_engine.fs.leases import HdfsLease
from envelope_engine.fs.location import Confirm, FileStatus, Location
from envelope_engine.spec.options.values import HDFS

BLOCK_BYTES = 8 << 20


def _context() -> Any:
    if SparkContext._active_spark_context is None:
        raise RunError("HDFS is reached through Spark, which has not started; for `envelope profile`, pass --format")
    return SparkContext._active_spark_context


def _java_class(name: str) -> Any:
    return getattr(_context()._jvm, name)


@dataclass(frozen=True)
class HdfsLocation(Location):
    needs_jvm = True

    # Empty for the default file system of the Hadoop configuration.
    written_authority: str
    path: PurePosixPath
    is_read_only: bool = field(default=False, compare=False)

    @property
    def authority(self) -> str:
        if self.written_authority:
            return self.written_authority
        default = urlsplit(_context()._jsc.hadoopConfiguration().get("fs.defaultFS"))
        if default.scheme != "hdfs":
            raise RunError(f"{HDFS}{self.path} names no NameNode, and fs.defaultFS is not one; set HADOOP_CONF_DIR")
        return str(default.netloc)

    def __str__(self) -> str:
        return f"{HDFS}{self.authority}{self.path}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=self.path / name)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> Self:
        return replace(self, path=self.path.parent)

    @contextmanager
    def _in_java(self, location: Location | None = None) -> Iterator[tuple[Any, Any]]:
        """Hadoop's FileSystem, and its Path for this location or for another of the same NameNode."""
        context, text = _context(), str(location or self)
        authority, _, within = text.removeprefix(HDFS).partition("/")
        with as_os_errors(text):
            path = _java_class("org.apache.hadoop.fs.Path")("hdfs", authority, f"/{within}")
            yield path.getFileSystem(context._jsc.hadoopConfiguration()), path

    def exists(self) -> bool:
        with self._in_java() as (files, path):
            return bool(files.exists(path))

    def is_dir(self) -> bool:
        with self._in_java() as (files, path):
            return bool(files.isDirectory(path))

    def is_file(self) -> bool:
        with self._in_java() as (files, path):
            return bool(files.isFile(path))

    def status(self) -> FileStatus:
        with self._in_java() as (files, path):
            found = files.getFileStatus(path)
            return FileStatus(found.getLen(), found.getModificationTime() / 1000)

    def _listing(self) -> dict[str, int | None]:
        """The names in a folder, each with its bytes, or None for a folder."""
        with self._in_java() as (files, path):
            return {f.getPath().getName(): None if f.isDirectory() else f.getLen() for f in files.listStatus(path)}

    def entries(self) -> dict[str, bool]:
        return {name: size is None for name, size in self._listing().items()}

    def sizes_under(self) -> dict[Location, int]:
        sizes: dict[Location, int] = {}
        for name, size in sorted(self._listing().items()) if self.is_dir() else ():
            sizes |= (self / name).sizes_under() if size is None else {self / name: size}
        return sizes

    def glob(self, pattern: str) -> list[str]:
        authority, _, within = pattern.removeprefix(HDFS).partition("/")
        with HdfsLocation(authority, PurePosixPath("/", within))._in_java() as (files, path):
            return [HDFS + authority + each.getPath().toUri().getPath() for each in files.globStatus(path) or ()]

    @contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        """Bytes go by way of a local file, since py4j carries them slowly."""
        with self._in_java() as (files, path):
            size, stream = files.getFileStatus(path).getLen(), files.open(path)
        with closing(stream), tempfile.NamedTemporaryFile() as local:
            yield io.BufferedReader(_Reader(self, stream, size, local), BLOCK_BYTES)

    def write_whole(self, content: bytes) -> None:
        with tempfile.NamedTemporaryFile() as local:
            local.write(content)
            local.flush()
            self.upload(Path(local.name))

    def upload(self, file: Path) -> None:
        self.check_writable()
        partial = self.partial_sibling()
        with partial._in_java() as (files, path):
            files.copyFromLocalFile(_java_class("org.apache.hadoop.fs.Path")("file", "", str(file.absolute())), path)
        self._rename(partial, self, overwrite=True)

    def make_folder(self) -> None:
        self.check_writable()
        with self._in_java() as (files, path):
            files.mkdirs(path)

    def move_to(self, destination: Location) -> None:
        self.check_writable()
        destination.parent.make_folder()
        self._rename(self, destination, overwrite=True)

    def _rename(self, source: Location, destination: Location, overwrite: bool = False) -> None:
        """In one step. Raises FileNotFoundError or FileExistsError."""
        kind = _java_class("org.apache.hadoop.fs.Options$Rename")
        options = _context()._gateway.new_array(kind, 1)
        options[0] = kind.OVERWRITE if overwrite else kind.NONE
        with self._in_java(destination) as (_, new), self._in_java(source) as (files, old):
            files.rename(old, new, options)

    def _delete(self, recursive: bool) -> None:
        self.check_writable()
        with self._in_java() as (files, path):
            files.delete(path, recursive)

    def remove(self) -> None:
        self._delete(recursive=False)

    def remove_tree(self) -> None:
        self._delete(recursive=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self._delete(recursive=False)

    def take_rights(self, model: Location) -> bool:
        """Only HDFS's superuser could change the owner, so the group and the permissions must do."""
        self.check_writable()
        if not model.exists():
            return True
        with self._in_java(model) as (files, path):
            wanted = files.getFileStatus(path)
        try:
            with self._in_java() as (files, path):
                files.setOwner(path, None, wanted.getGroup())
                files.setPermission(path, wanted.getPermission())
        except OSError:
            with self._in_java() as (files, path):
                files.setPermission(path, _java_class("org.apache.hadoop.fs.permission.FsPermission")("700"))
            return False
        return True

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[Confirm]:
        self.check_writable()
        lease = HdfsLease(self, self._rename)
        with lease.held(wait):
            yield lease.confirm


class _Reader(io.RawIOBase):
    def __init__(self, path: Location, stream: Any, size: int, local: IO[bytes]) -> None:
        self.path, self.stream, self.size, self.local, self.position = path, stream, size, local, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = (0, self.position, self.size)[whence] + offset
        return self.position

    def readall(self) -> bytes:
        return self.read(max(0, self.size - self.position)) or b""

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self.size - self.position)) <= 0:
            return 0
        with as_os_errors(str(self.path)):
            self.stream.seek(self.position)
            sink = _java_class("java.io.FileOutputStream")(self.local.name)
            try:
                copy = _java_class("org.apache.commons.io.IOUtils").copyLarge
                copy(self.stream, sink, 0, count, bytes(1 << 16))
            finally:
                sink.close()
        self.position += count
        return os.preadv(self.local.fileno(), [memoryview(buffer)[:count]], 0)
