"""Locks in remote storage. The holder keeps changing a tag, with writes that fail unless the tag is still its own."""

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from envelope_engine.fs.location import Location
from envelope_engine.fs.objects.bucket import Bucket, StoreFailure

RENEW_SECONDS = 2.0
# How long a lock outlives a killed holder.
EXPIRY_SECONDS = 20.0
POLL_SECONDS = 0.2
# Each renewal is a version of an object. So a lock that is held for long, as a stream's is, is renewed more slowly.
HELD_A_RENEWAL, MAX_RENEW_SECONDS, MISSED_RENEWALS = 30, 30.0, 3
TRIES = 3
LOST_THE_RACE = (409, 412)


class Lease(ABC):
    """A lock that its holder must keep renewing, and that another process may take once that stops."""

    def __init__(self, name: str) -> None:
        self.name, self._tag = name, ""
        self._renewing = threading.Lock()
        self._pause, self._renewed_at = RENEW_SECONDS, 0.0

    def _pause_after(self, seconds_held: float) -> float:
        return RENEW_SECONDS

    def _is_own(self) -> bool:
        return self._put(self._tag)

    @abstractmethod
    def _swap(self, tag: str | None) -> str | None:
        """Gives the new tag, or None if the lock does not have this one. With no tag, the lock must not exist."""

    @abstractmethod
    def _look(self) -> tuple[str, float]:
        """The lock's tag, and by how many seconds it has outlived its holder's promise. Raises FileNotFoundError."""

    @abstractmethod
    def _remove(self) -> None: ...

    def _put(self, tag: str | None) -> bool:
        started, new = time.monotonic(), self._swap(tag)
        if new:
            self._tag, self._renewed_at = new, started
        return new is not None

    @contextmanager
    def held(self, wait: bool) -> Iterator[None]:
        self._acquire(wait)
        done, since = threading.Event(), time.monotonic()

        def keep() -> None:
            while not done.wait(self._pause if time.monotonic() - self._renewed_at < self._pause else RENEW_SECONDS):
                with suppress(Exception), self._renewing:  # The holder finds out when it confirms.
                    self._pause = self._pause_after(time.monotonic() - since)
                    if self._tag:
                        self._put(self._tag)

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
        """Raises if this process stalled for so long that another took the lock."""
        with self._renewing:
            is_fresh = time.monotonic() - self._renewed_at < self._pause
            if not (self._tag and (self._is_own() if is_fresh else self._put(self._tag))):
                raise OSError(f"the lock {self.name} expired, and another run took it")

    def _acquire(self, wait: bool) -> None:
        """Even without `wait`, it takes a moment to tell a live holder from a dead one."""
        first_seen = None
        while not self._put(None):
            # Waiting is looking, since Google allows an object only one write a second.
            with suppress(FileNotFoundError):
                while True:
                    tag, overdue = self._look()
                    if overdue > 0 and self._put(tag):
                        return
                    first_seen = first_seen or tag
                    if not wait and tag != first_seen:
                        raise BlockingIOError
                    time.sleep(POLL_SECONDS)
                    if not tag:  # A folder in HDFS that is being removed.
                        break


class ObjectLease(Lease):
    """An object, and its tag. It holds its holder's name, the seconds until the next renewal, and a random part."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        super().__init__(bucket.root + key)
        self._bucket, self._key, self._holder = bucket, key, uuid4().hex.encode()

    def _pause_after(self, seconds_held: float) -> float:
        return max(RENEW_SECONDS, min(MAX_RENEW_SECONDS, seconds_held / HELD_A_RENEWAL))

    def _swap(self, tag: str | None) -> str | None:
        for _ in range(TRIES):
            content = b"%s %d %s" % (self._holder, self._pause, uuid4().hex.encode())
            try:
                return self._bucket.write_if(self._key, content, tag)
            except FileNotFoundError:
                if tag is None:
                    raise
            except StoreFailure as error:
                if error.answer.status not in LOST_THE_RACE:
                    raise
            # A write whose answer was lost, or one that only met another request, leaves the lock with this holder.
            if (tag := self._own_tag()) is None:
                return None
        return tag

    def _own_tag(self) -> str | None:
        with suppress(FileNotFoundError):
            content, tag = self._bucket.read(self._key)
            return tag if content.startswith(self._holder) else None
        return None

    def _is_own(self) -> bool:
        return self._own_tag() is not None

    def _look(self) -> tuple[str, float]:
        status = self._bucket.head(self._key).status
        promise = re.fullmatch(rb"\w+ ([0-9]+) \w+", self._bucket.read(self._key)[0])
        expiry = max(
            EXPIRY_SECONDS, MISSED_RENEWALS * int(promise[1]) if promise and int(promise[1]) > RENEW_SECONDS else 0
        )
        # Both times are the server's.
        return str(status.tag), self._bucket.server_time() - status.modified - expiry

    def _remove(self) -> None:
        self._bucket.delete_if_there(self._key)


class HdfsLease(Lease):
    """A folder, and the name of the one entry in it. A rename is the conditional write."""

    def __init__(self, path: Location, rename: Callable[[Location, Location], None]) -> None:
        """`rename` raises FileNotFoundError or FileExistsError, and never replaces."""
        super().__init__(str(path))
        self.path, self._rename, self._seen_at = path, rename, dict[str, float]()

    def _swap(self, tag: str | None) -> str | None:
        new = uuid4().hex
        draft = self.path.with_name(f".{new}.partial")
        try:
            if tag:
                self._rename(self.path / tag, self.path / new)
            else:
                (draft / new).make_folder()
                self._rename(draft, self.path)
        except (FileNotFoundError, FileExistsError):
            draft.remove_tree()
            return None
        return new

    def _look(self) -> tuple[str, float]:
        """HDFS does not tell its time, so the age is counted here."""
        tag = next(iter(self.path.entries()), "")
        return tag, time.monotonic() - self._seen_at.setdefault(tag, time.monotonic()) - EXPIRY_SECONDS

    def _remove(self) -> None:
        self.path.remove_tree()
        self.path.parent.remove_if_empty()
