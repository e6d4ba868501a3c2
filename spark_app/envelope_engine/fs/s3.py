"""Objects in S3 or a store like it, through s3fs."""

import io
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import pyarrow.parquet as pq

from envelope_engine.fs.leases import S3Lease
from envelope_engine.fs.location import Confirm, FileStatus, Location
from envelope_engine.fs.s3_settings import ENCRYPTION, S3Settings
from envelope_engine.spec.options.values import S3

READ_AHEAD_BYTES = 2 << 20


@dataclass(frozen=True)
class S3Location(Location):
    bucket: str
    # With no slash at its end. Empty for the whole bucket.
    key: str
    settings: S3Settings = field(compare=False)
    is_read_only: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{S3}{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self.key}/{name}" if self.key else name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key.rpartition("/")[0])

    @property
    def _address(self) -> str:
        return f"{self.bucket}/{self.key}" if self.key else self.bucket

    def client(self, **more: str) -> Any:
        """fsspec keeps one for each set of arguments."""
        import s3fs  # Slow to import, and most runs do not need it.

        settings = self.settings
        return s3fs.S3FileSystem(
            endpoint_url=settings.endpoint,
            key=settings.access_key,
            secret=settings.secret_key,
            token=settings.token,
            client_kwargs={"region_name": settings.region},
            s3_additional_kwargs=settings.encryption_of(self.bucket),
            # Spark and other runs change what it would remember.
            use_listings_cache=False,
            **more,
        )

    def _call(self, method: str, **arguments: Any) -> Any:
        return self.client().call_s3(method, Bucket=self.bucket, Key=self.key, **arguments)

    def through_fsspec(self) -> tuple[Callable[[], Any], str]:
        return partial(self.client, default_cache_type="none"), f"s3://{self._address}"

    def object_store_options(self) -> dict[str, str]:
        """delta-rs does not look in profiles, so it is given what the SDK found."""
        settings, encryption = self.settings, self.settings.encryption_of(self.bucket)
        options = settings.credentials() | {
            "endpoint_url": settings.endpoint,
            "region": settings.region,
            "allow_http": "true",
            "conditional_put": "etag",
            "server_side_encryption": encryption.get("ServerSideEncryption"),
            "sse_kms_key_id": encryption.get("SSEKMSKeyId"),
        }
        return {f"aws_{name}": value for name, value in options.items() if value}

    def explain(self, error: BaseException) -> str | None:
        return self.settings.explain(error)

    def exists(self) -> bool:
        return bool(self.client().exists(self._address))

    def is_dir(self) -> bool:
        return bool(self.client().isdir(self._address))

    def is_file(self) -> bool:
        return bool(self.client().isfile(self._address))

    def status(self) -> FileStatus:
        return _status(self.client().info(self._address))

    def statuses(self, names: Collection[str]) -> dict[str, FileStatus]:
        if len(names) <= 1:
            return super().statuses(names)
        listed = {entry["name"]: entry for entry in self.client().ls(self._address, detail=True)}
        return {name: _status(listed[f"{self._address}/{name}"]) for name in names}

    def entries(self) -> dict[str, bool]:
        found = self.client().ls(self._address, detail=True)
        names = {entry["name"][len(self._address) :].strip("/"): entry["type"] == "directory" for entry in found}
        return {name: is_folder for name, is_folder in names.items() if name}

    def sizes_under(self) -> dict[Location, int]:
        found = self.client().find(self._address, detail=True)
        # A key that ends in a slash marks a folder.
        return {
            replace(self, key=address.partition("/")[2]): found[address]["size"]
            for address in sorted(found)
            if not address.endswith("/") and address != self._address
        }

    def glob(self, pattern: str) -> list[str]:
        return [S3 + address for address in self.client().glob(pattern)]

    def _open_unbuffered(self) -> Any:
        return self.client().open(self._address, "rb", cache_type="none")

    def open_bytes(self) -> IO[bytes]:
        """fsspec's own file reads lines slowly, and 50 MB ahead."""
        return io.BufferedReader(self._open_unbuffered(), READ_AHEAD_BYTES)

    def read_bytes(self) -> bytes:
        return bytes(self.client().cat_file(self._address))

    def parquet_footer(self) -> Any:
        with self._open_unbuffered() as file:
            return pq.read_metadata(file)

    def write_whole(self, content: bytes) -> None:
        self._put(io.BytesIO(content))

    def upload(self, file: Path) -> None:
        with file.open("rb") as source:
            self._put(source)

    def _put(self, source: IO[bytes]) -> None:
        """An object appears only once its upload is complete."""
        self.check_writable()
        with self.client().open(self._address, "wb") as upload:
            shutil.copyfileobj(source, upload)

    def make_folder(self) -> None:
        """Object storage has no folders, and s3fs would create a bucket."""
        self.check_writable()

    def move_to(self, destination: Location) -> None:
        self.check_writable()
        # A copy is encrypted as the bucket says, not as its source was, which Hadoop's own files may have decided.
        head = self._call("head_object")
        encryption = {name: head[name] for name in ENCRYPTION if name in head}
        self.client().cp_file(self._address, str(destination), **encryption)
        self.remove()

    def remove(self) -> None:
        self.check_writable()
        self._call("delete_object")

    def remove_tree(self) -> None:
        self.check_writable()
        call = partial(self.client().call_s3, Bucket=self.bucket)
        # Listing by hand also finds the markers of folders, which Hadoop leaves.
        while found := call("list_objects_v2", Prefix=f"{self.key}/").get("Contents"):
            keys = [{"Key": entry["Key"]} for entry in found]
            for error in call("delete_objects", Delete={"Objects": keys}).get("Errors", []):
                raise PermissionError(f"{error['Key']} cannot be deleted: {error.get('Message')}")

    def remove_if_empty(self) -> None:
        self.check_writable()

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[Confirm]:
        self.check_writable()
        lease = S3Lease(self, self._call)
        with lease.held(wait):
            yield lease.confirm


def _status(entry: dict[str, Any]) -> FileStatus:
    modified = entry.get("LastModified")
    return FileStatus(entry["size"], modified.timestamp() if modified else 0.0, str(entry.get("ETag")))
