"""HDFS for the driver, through the Hadoop client in Spark's JVM. So both have one configuration and one login."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import urlsplit
from uuid import uuid4

from pyspark import SparkContext

from envelope_engine.errors import RunError
from envelope_engine.runtime.java_errors import as_os_errors
from envelope_engine.spec.options.values import HDFS

BLOCK_BYTES = 8 << 20


def _context() -> Any:
    if SparkContext._active_spark_context is None:
        raise RunError("HDFS is reached through Spark, which has not started; for `envelope profile`, pass --format")
    return SparkContext._active_spark_context


@dataclass(frozen=True, order=True)
class HdfsPath:
    """As much of `pathlib.Path` as the engine uses."""

    # Empty for the default filesystem of the Hadoop configuration.
    written_authority: str
    within: PurePosixPath

    @classmethod
    def of(cls, path: str) -> "HdfsPath":
        authority, _, within = path.removeprefix(HDFS).partition("/")
        return cls(authority, PurePosixPath("/", within))

    @property
    def authority(self) -> str:
        if self.written_authority:
            return self.written_authority
        default = urlsplit(_context()._jsc.hadoopConfiguration().get("fs.defaultFS"))
        if default.scheme != "hdfs":
            raise RunError(f"{HDFS}{self.within} names no NameNode, and fs.defaultFS is not one; set HADOOP_CONF_DIR")
        return str(default.netloc)

    def __str__(self) -> str:
        return f"{HDFS}{self.authority}{self.within}"

    def __truediv__(self, name: str) -> "HdfsPath":
        return HdfsPath(self.written_authority, self.within / name)

    @property
    def name(self) -> str:
        return self.within.name

    @property
    def suffix(self) -> str:
        return self.within.suffix

    @property
    def suffixes(self) -> list[str]:
        return self.within.suffixes

    @property
    def parent(self) -> "HdfsPath":
        return HdfsPath(self.written_authority, self.within.parent)

    def with_name(self, name: str) -> "HdfsPath":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "HdfsPath":
        return self.with_name(self.within.stem + suffix)

    @contextmanager
    def in_java(self) -> Iterator[tuple[Any, Any]]:
        """Hadoop's FileSystem and Path."""
        context = _context()
        with as_os_errors(str(self)):
            path = getattr(context._jvm, "org.apache.hadoop.fs.Path")("hdfs", self.authority, str(self.within))
            yield path.getFileSystem(context._jsc.hadoopConfiguration()), path

    def exists(self) -> bool:
        with self.in_java() as (files, path):
            return bool(files.exists(path))

    def is_dir(self) -> bool:
        with self.in_java() as (files, path):
            return bool(files.isDirectory(path))

    def is_file(self) -> bool:
        with self.in_java() as (files, path):
            return bool(files.isFile(path))

    def stat(self) -> Any:
        with self.in_java() as (files, path):
            status = files.getFileStatus(path)
            return SimpleNamespace(st_size=status.getLen(), st_mtime=status.getModificationTime() / 1000)

    def listing(self) -> dict[str, int | None]:
        """The names in a folder, each with its bytes, or None for a folder."""
        with self.in_java() as (files, path):
            return {f.getPath().getName(): None if f.isDirectory() else f.getLen() for f in files.listStatus(path)}

    def matches(self) -> list[str]:
        """Of this path as one of Hadoop's globs."""
        with self.in_java() as (files, path):
            found = files.globStatus(path) or ()
            return [HDFS + self.written_authority + each.getPath().toUri().getPath() for each in found]

    def make_folder(self) -> None:
        with self.in_java() as (files, path):
            files.mkdirs(path)

    def take_rights(self, model: "HdfsPath") -> bool:
        """If it cannot have the model's group, it is kept private."""
        with model.in_java() as (files, path):
            wanted = files.getFileStatus(path)
        try:
            with self.in_java() as (files, path):
                files.setOwner(path, None, wanted.getGroup())
                files.setPermission(path, wanted.getPermission())
        except OSError:
            with self.in_java() as (files, path):
                files.setPermission(
                    path, getattr(_context()._jvm, "org.apache.hadoop.fs.permission.FsPermission")("700")
                )
            return False
        return True

    def delete(self, recursive: bool) -> None:
        """A missing path is no error."""
        with self.in_java() as (files, path):
            files.delete(path, recursive)

    def rename(self, destination: "HdfsPath", overwrite: bool) -> None:
        """In one step. Raises FileNotFoundError or FileExistsError."""
        context = _context()
        kind = getattr(context._jvm, "org.apache.hadoop.fs.Options$Rename")
        options = context._gateway.new_array(kind, 1)
        options[0] = kind.OVERWRITE if overwrite else kind.NONE
        with destination.in_java() as (_, new), self.in_java() as (files, old):
            files.rename(old, new, options)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def write_bytes(self, content: bytes) -> None:
        with self.open("wb") as file:
            file.write(content)

    @contextmanager
    def open(self, mode: str, **_: object) -> Iterator[IO[bytes]]:
        """Bytes go by way of a local file, since py4j carries them slowly. A written file appears whole."""
        java = _context()._jvm
        with tempfile.NamedTemporaryFile() as local:
            if mode == "rb":
                with self.in_java() as (files, path):
                    size, stream = files.getFileStatus(path).getLen(), files.open(path)
                try:
                    yield io.BufferedReader(_Reader(self, stream, size, local), BLOCK_BYTES)
                finally:
                    stream.close()
                return
            yield local
            local.flush()
            partial = self.with_name(f".{uuid4().hex}.partial")
            with partial.in_java() as (files, path):
                files.copyFromLocalFile(getattr(java, "org.apache.hadoop.fs.Path")("file", "", local.name), path)
            partial.rename(self, overwrite=True)


class _Reader(io.RawIOBase):
    def __init__(self, path: HdfsPath, stream: Any, size: int, local: IO[bytes]) -> None:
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
        java = _context()._jvm
        with as_os_errors(str(self.path)):
            self.stream.seek(self.position)
            sink = getattr(java, "java.io.FileOutputStream")(self.local.name)
            try:
                copy = getattr(java, "org.apache.commons.io.IOUtils").copyLarge
                copy(self.stream, sink, 0, count, bytes(1 << 16))
            finally:
                sink.close()
        self.position += count
        return os.preadv(self.local.fileno(), [memoryview(buffer)[:count]], 0)
