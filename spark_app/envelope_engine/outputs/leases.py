"""A lock in object storage: an object that its holder keeps rewriting, with writes that are conditional."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from uuid import uuid4

from upath import UPath

from envelope_engine import storage

RENEW_SECONDS = 2.0
# How long a lock outlives a killed holder.
EXPIRY_SECONDS = 20.0
POLL_SECONDS = 0.2
LOST_THE_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Lease:
    def __init__(self, path: UPath) -> None:
        self.path = path
        self._tag = ""
        self._renewing = threading.Lock()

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
                if self._put(IfMatch=self._tag):
                    storage.remove(self.path)
                self._tag = ""

    def confirm(self) -> None:
        """Renews the lock, or raises if this process stalled for so long that another took it."""
        with self._renewing:
            if not (self._tag and self._put(IfMatch=self._tag)):
                raise OSError(f"the lock {self.path} expired, and another run took it")

    def _acquire(self, wait: bool) -> None:
        """Even without `wait`, it takes a moment to tell a live holder from a dead one."""
        first_seen = None
        while not self._put(IfNoneMatch="*"):
            with suppress(FileNotFoundError):
                head = self._call("head_object")
                # Both times are the server's.
                age = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"]) - head["LastModified"]
                if age.total_seconds() > EXPIRY_SECONDS and self._put(IfMatch=head["ETag"]):
                    return
                first_seen = first_seen or head["ETag"]
                if not wait and head["ETag"] != first_seen:
                    raise BlockingIOError
            time.sleep(POLL_SECONDS)

    def _put(self, **condition: str) -> bool:
        try:
            self._tag = self._call("put_object", Body=uuid4().bytes, **condition)["ETag"]
        except OSError as error:
            if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") in LOST_THE_RACE:
                return False
            raise
        return True

    def _call(self, method: str, **arguments: Any) -> Any:
        bucket, _, key = self.path.path.partition("/")
        return self.path.fs.call_s3(method, Bucket=bucket, Key=key, **arguments)
