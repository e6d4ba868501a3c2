"""Files on this machine, in object storage or in HDFS, as the driver sees them."""

import io
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar

import pyarrow.parquet as pq
from upath import UPath

from envelope_engine.errors import RunError
from envelope_engine.hdfs import HdfsPath
from envelope_engine.spec.options.values import HDFS, S3

Location = Path | UPath | HdfsPath
T = TypeVar("T")
R = TypeVar("R")
REQUESTS_AT_ONCE = 16
READ_AHEAD_BYTES = 2 << 20
ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId")
ENCRYPTIONS = {"AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
HADOOP_S3 = "spark.hadoop.fs.s3a."


@dataclass(frozen=True)
class S3Settings:
    """What is unset, each client finds as the AWS SDKs do: in the environment, a profile or the pod's identity."""

    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: str | None = None
    token: str | None = None
    # Hadoop's keys, without `spark.hadoop.fs.s3a.`.
    hadoop: Mapping[str, str] = field(default_factory=dict)

    def encryption_of(self, path: str) -> dict[str, str]:
        """As parameters of a request that writes. A bucket's own keys come first."""
        own = f"bucket.{path.removeprefix(S3).partition('/')[0]}."

        def setting(*keys: str) -> str:
            return next(filter(None, (self.hadoop.get(start + key) for start in (own, "") for key in keys)), "")

        method = setting("encryption.algorithm", "server-side-encryption-algorithm").upper()
        if method and method not in ENCRYPTIONS:
            raise RunError(f"fs.s3a.encryption.algorithm: {method} is not supported; use {', '.join(ENCRYPTIONS)}")
        key = setting("encryption.key", "server-side-encryption.key") if "KMS" in method else ""
        return {name: value for name, value in zip(ENCRYPTION, (ENCRYPTIONS.get(method), key), strict=True) if value}


s3 = S3Settings()


def configure(spark_conf: Mapping[str, str]) -> None:
    """Hadoop's keys, which Envelope's files use, come before the environment."""
    global s3

    hadoop = {key.removeprefix(HADOOP_S3): value for key, value in spark_conf.items() if key.startswith(HADOOP_S3)}

    def setting(key: str, *variables: str) -> str | None:
        return hadoop.get(key) or next(filter(None, map(os.getenv, variables)), None)

    endpoint = setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    if endpoint and "://" not in endpoint:
        endpoint = f"{'http' if setting('connection.ssl.enabled') == 'false' else 'https'}://{endpoint}"
    region = setting("endpoint.region", "AWS_REGION", "AWS_DEFAULT_REGION") or (endpoint and "us-east-1")
    s3 = S3Settings(endpoint, region, setting("access.key"), setting("secret.key"), setting("session.token"), hadoop)


def locate(path: str) -> Location:
    if path.startswith(HDFS):
        return HdfsPath.of(path)
    if not path.startswith(S3):
        return Path(path)
    return UPath(
        path.rstrip("/") if "/" in path.removeprefix(S3).rstrip("/") else path,
        endpoint_url=s3.endpoint,
        key=s3.access_key,
        secret=s3.secret_key,
        token=s3.token,
        client_kwargs={"region_name": s3.region},
        s3_additional_kwargs=s3.encryption_of(path),
        # Spark and other runs change what it would remember.
        use_listings_cache=False,
    )


def s3_credentials() -> dict[str, str | None]:
    """As the AWS SDK finds them, for a client that looks in fewer places."""
    if s3.access_key:
        return {"access_key_id": s3.access_key, "secret_access_key": s3.secret_key, "session_token": s3.token}
    if (found := _sdk_credentials(os.getenv("AWS_ACCESS_KEY_ID"))) is None:
        raise RunError("there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile")
    now = found.get_frozen_credentials()
    return {"access_key_id": now.access_key, "secret_access_key": now.secret_key, "session_token": now.token}


@cache
def _sdk_credentials(_key_in_environment: str | None) -> Any:
    """They renew themselves."""
    import botocore.session  # Slow to import, and most runs do not need it.

    return botocore.session.Session().get_credentials()


def explain(error: BaseException) -> str | None:
    """For a failure of the S3 client, whose own words name neither the store nor the cure."""
    for each in (error, error.__cause__):
        if type(each).__module__.startswith("botocore"):
            where = f"S3 at {s3.endpoint}" if s3.endpoint else "S3"
            return f"{where}: {each}; check the path, the bucket, and the AWS_ variables or Hadoop's fs.s3a keys"
    return None


def absolute(path: str) -> Location:
    found = locate(path)
    return found.resolve() if isinstance(found, Path) else found


def entries(folder: Location) -> dict[str, bool]:
    """The names in a folder, and whether each is a folder."""
    if isinstance(folder, Path):
        return {entry.name: entry.is_dir() for entry in os.scandir(folder)}
    if isinstance(folder, HdfsPath):
        return {name: size is None for name, size in folder.listing().items()}
    found = folder.fs.ls(folder.path, detail=True)
    names = {entry["name"][len(folder.path) :].strip("/"): entry["type"] == "directory" for entry in found}
    return {name: is_folder for name, is_folder in names.items() if name}


def sizes_under(folder: Location) -> dict[Location, int]:
    """Every file at any depth with its bytes, sorted by path. A missing folder has none."""
    if isinstance(folder, Path):
        return {path: path.stat().st_size for path in sorted(folder.rglob("*")) if path.is_file()}
    if isinstance(folder, HdfsPath):
        sizes: dict[Location, int] = {}
        for name, size in sorted(folder.listing().items()) if folder.is_dir() else ():
            sizes |= sizes_under(folder / name) if size is None else {folder / name: size}
        return sizes
    found = folder.fs.find(folder.path, detail=True)
    # A key that ends in a slash marks a folder.
    return {
        folder.with_segments(S3 + key): found[key]["size"]
        for key in sorted(found)
        if not key.endswith("/") and key != folder.path
    }


def within(path: Location, folder: Location) -> str:
    return str(path)[len(str(folder).rstrip("/")) + 1 :]


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work that mostly waits for a server."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))


def make_folder(folder: Location) -> None:
    """Object storage has no folders, and `mkdir` there would create a bucket."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
    elif isinstance(folder, HdfsPath):
        folder.make_folder()


def move(source: Location, destination: Location) -> None:
    """The destination appears whole. In object storage the source may outlive a crash."""
    make_folder(destination.parent)
    if isinstance(source, Path):
        source.replace(str(destination))
    elif isinstance(source, HdfsPath):
        source.rename(HdfsPath.of(str(destination)), overwrite=True)
    else:
        # A copy is encrypted as the bucket says, not as its source was, which Hadoop's own files may have decided.
        bucket, _, key = source.path.partition("/")
        head = source.fs.call_s3("head_object", Bucket=bucket, Key=key)
        source.fs.cp_file(source.path, str(destination), **{name: head[name] for name in ENCRYPTION if name in head})
        remove(source)


def copy_rights(model: Location, path: Location) -> bool:
    """Gives `path` the owner, group and permissions of `model`, if that exists. If it cannot, `path` is private."""
    if isinstance(model, HdfsPath) and isinstance(path, HdfsPath) and model.exists():
        return path.take_rights(model)
    if not (isinstance(model, Path) and isinstance(path, Path) and model.exists()):
        return True
    wanted = model.stat()
    try:
        os.chown(path, wanted.st_uid if os.geteuid() == 0 else -1, wanted.st_gid)
        # With its access control lists.
        shutil.copystat(model, path)
        os.utime(path)
    except OSError:
        with suppress(OSError):  # Some filesystems have no permissions.
            path.chmod(path.stat().st_mode & 0o700)
        return False
    return path.stat().st_uid == wanted.st_uid


def remove(file: Location) -> None:
    if isinstance(file, Path):
        file.unlink(missing_ok=True)
    elif isinstance(file, HdfsPath):
        file.delete(recursive=False)
    else:
        bucket, _, key = file.path.partition("/")
        file.fs.call_s3("delete_object", Bucket=bucket, Key=key)


def remove_if_empty(folder: Location) -> None:
    with suppress(OSError):
        if isinstance(folder, Path):
            folder.rmdir()
        elif isinstance(folder, HdfsPath):
            folder.delete(recursive=False)


def remove_tree(folder: Location) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
        return
    if isinstance(folder, HdfsPath):
        folder.delete(recursive=True)
        return
    bucket, _, prefix = folder.path.partition("/")
    # Listing by hand also finds the markers of folders, which Hadoop leaves.
    while found := folder.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{prefix}/").get("Contents"):
        keys = [{"Key": entry["Key"]} for entry in found]
        for error in folder.fs.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys}).get("Errors", []):
            raise PermissionError(f"{error['Key']} cannot be deleted: {error.get('Message')}")


def open_bytes(path: Location) -> AbstractContextManager[IO[bytes]]:
    if isinstance(path, Path | HdfsPath):
        return path.open("rb")
    # fsspec's own file reads lines slowly, and 50 MB ahead.
    return io.BufferedReader(path.fs.open(path.path, "rb", cache_type="none"), READ_AHEAD_BYTES)


def parquet_footer(path: Location) -> Any:
    if isinstance(path, Path):
        return pq.read_metadata(path)
    with path.open("rb", cache_type="none") as file:
        return pq.read_metadata(file)


def flush(path: Location) -> None:
    """Without it, a power cut could keep a rename and lose the data."""
    if isinstance(path, Path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
