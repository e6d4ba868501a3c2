"""Locks in remote storage. The holder keeps changing a tag, with writes that fail unless the tag is still its own."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from uuid import uuid4

from upath import UPath

from envelope_engine import storage
from envelope_engine.hdfs import HdfsPath

RENEW_SECONDS = 2.0
# How long a lock outlives a killed holder.
EXPIRY_SECONDS = 20.0
POLL_SECONDS = 0.2
LOST_THE_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Lease(ABC):
    def __init__(self, name: str) -> None:
        self.name, self._tag = name, ""
        self._renewing = threading.Lock()

    @abstractmethod
    def _swap(self, tag: str | None) -> str | None:
        """Gives the new tag, or None if the lock does not have this one. With no tag, the lock must not exist."""

    @abstractmethod
    def _look(self) -> tuple[str, float]:
        """The lock's tag, and for how many seconds it is known to have had it. Raises FileNotFoundError."""

    @abstractmethod
    def _remove(self) -> None: ...

    def _put(self, tag: str | None) -> bool:
        new = self._swap(tag)
        self._tag = new or self._tag
        return new is not None

    @contextmanager
    def held(self, wait: bool) -> Iterator[None]:
        self._acquire(wait)
        done = threading.Event()

        def keep() -> None:
            while not done.wait(RENEW_SECONDS):
                with suppress(Exception):  # The holder finds out when it confirms.
                    self.confirm()

        threading.Thread(target=keep, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            with self._renewing:
                if self._put(self._tag):
                    self._remove()
                self._tag = ""

    def confirm(self) -> None:
        """Renews the lock, or raises if this process stalled for so long that another took it."""
        with self._renewing:
            if not (self._tag and self._put(self._tag)):
                raise OSError(f"the lock {self.name} expired, and another run took it")

    def _acquire(self, wait: bool) -> None:
        """Even without `wait`, it takes a moment to tell a live holder from a dead one."""
        first_seen = None
        while not self._put(None):
            with suppress(FileNotFoundError):
                tag, age = self._look()
                if age > EXPIRY_SECONDS and self._put(tag):
                    return
                first_seen = first_seen or tag
                if not wait and tag != first_seen:
                    raise BlockingIOError
            time.sleep(POLL_SECONDS)


class S3Lease(Lease):
    """An object, and its ETag."""

    def __init__(self, path: UPath) -> None:
        super().__init__(str(path))
        self.path = path

    def _swap(self, tag: str | None) -> str | None:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            return str(self._call("put_object", Body=uuid4().bytes, **condition)["ETag"])
        except OSError as error:
            if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") in LOST_THE_RACE:
                return None
            raise

    def _look(self) -> tuple[str, float]:
        head = self._call("head_object")
        # Both times are the server's.
        age = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"]) - head["LastModified"]
        return head["ETag"], age.total_seconds()

    def _remove(self) -> None:
        storage.remove(self.path)

    def _call(self, method: str, **arguments: Any) -> Any:
        bucket, _, key = self.path.path.partition("/")
        return self.path.fs.call_s3(method, Bucket=bucket, Key=key, **arguments)


class HdfsLease(Lease):
    """A folder, and the name of the one entry in it. A rename is the conditional write."""

    def __init__(self, path: HdfsPath) -> None:
        super().__init__(str(path))
        self.path, self._seen_at = path, dict[str, float]()

    def _swap(self, tag: str | None) -> str | None:
        new = uuid4().hex
        draft = self.path.with_name(f".{new}.partial")
        try:
            if tag:
                (self.path / tag).rename(self.path / new, overwrite=False)
            else:
                (draft / new).make_folder()
                draft.rename(self.path, overwrite=False)
        except (FileNotFoundError, FileExistsError):
            draft.delete(recursive=True)
            return None
        return new

    def _look(self) -> tuple[str, float]:
        """HDFS does not tell its time, so the age is counted here."""
        tag = next(iter(self.path.listing()), "")
        return tag, time.monotonic() - self._seen_at.setdefault(tag, time.monotonic())

    def _remove(self) -> None:
        self.path.delete(recursive=True)
        storage.remove_if_empty(self.path.parent)
