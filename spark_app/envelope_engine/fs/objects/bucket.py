"""What each object store has to provide: its settings, and a few requests to one bucket."""

import errno
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import wraps
from typing import IO, Any, ClassVar, Concatenate, NamedTuple, ParamSpec, TypeVar

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import FileStatus
from envelope_engine.fs.parallel import REQUESTS_AT_ONCE

P = ParamSpec("P")
R = TypeVar("R")
B = TypeVar("B", bound="Bucket")
# For the first answer, with all retries. A run that gets none must end within a minute.
FIRST_ANSWER_SECONDS = 30.0
CONNECT_SECONDS, READ_SECONDS, RETRIES = 5, 60, 4
# After a request that got no answer, so that those which clean up do not each wait as long again.
SECONDS_GIVEN_UP = 5.0
# Several steps may each have many requests under way.
CONNECTIONS = 4 * REQUESTS_AT_ONCE
HADOOP = "spark.hadoop."


class Entry(NamedTuple):
    key: str
    status: FileStatus
    # A common prefix, or an object that stands for a folder.
    is_folder: bool

    @classmethod
    def folder(cls, key: str) -> "Entry":
        return cls(key, FileStatus(0, 0.0), True)


class Answer(NamedTuple):
    """Why a request failed. It has no status if the store did not answer."""

    status: int | None
    words: str
    lacks_bucket: bool = False


class StoreFailure(RunError, OSError):
    """Its text names the store, the cause and the cure. As an OSError, it does not stop a clean-up."""

    def __init__(self, text: str, answer: Answer) -> None:
        super().__init__(text)
        self.answer, self.strerror = answer, text


def request(method: Callable[Concatenate[B, str, P], R]) -> Callable[Concatenate[B, str, P], R]:
    """For a bucket's method that asks the store about a key. It raises FileNotFoundError or StoreFailure."""

    @wraps(method)
    def asking(bucket: B, key: str, /, *arguments: P.args, **options: P.kwargs) -> R:
        bucket.reach(key)
        with bucket.naming_failures(key):
            return method(bucket, key, *arguments, **options)

    return asking


class Bucket(ABC):
    """A bucket, or a container in Azure."""

    # Where its credentials come from.
    credentials_are_in: ClassVar[str]

    def __init__(self, root: str, store_name: str) -> None:
        self.root, self._store_name = root, store_name
        self.has_answered, self._date, self._refusal = False, "", ""
        self._first_request = threading.Lock()
        self._given_up: tuple[StoreFailure, float] | None = None

    @abstractmethod
    def _connect(self) -> None:
        """Finds the credentials and makes the client."""

    @abstractmethod
    def _answer_in(self, error: Exception) -> Answer | None:
        """None for an error that is not the client's."""

    @abstractmethod
    def _listing(self, prefix: str, is_deep: bool, limit: int | None) -> list[Entry]: ...

    @request
    def listing(self, prefix: str, is_deep: bool = True, limit: int | None = None) -> list[Entry]:
        return self._listing(prefix, is_deep, limit)

    @abstractmethod
    def head(self, key: str, /) -> Entry: ...

    @abstractmethod
    def read(self, key: str, /, span: range | None = None) -> tuple[bytes, str]:
        """With the tag of the version that was read."""

    @abstractmethod
    def write(self, key: str, /, source: IO[bytes], size: int) -> None:
        """The object appears only once its upload is complete."""

    @abstractmethod
    def write_if(self, key: str, /, content: bytes, tag: str | None) -> str:
        """Only if the object has this tag or, with none, does not exist. Gives the new tag."""

    @abstractmethod
    def copy_from(self, key: str, /, bucket: Any, source: str) -> None:
        """Within the store."""

    @abstractmethod
    def delete(self, key: str, /) -> None: ...

    @abstractmethod
    def delete_all(self, prefix: str, /) -> None:
        """With the objects that stand for folders."""

    @abstractmethod
    def delta_options(self, key: str, /) -> dict[str, str]:
        """With which delta-rs reaches the same store as the same user."""

    @property
    def delta_root(self) -> str:
        return self.root

    def folder_marker(self, key: str) -> str:
        return f"{key}/"

    def server_time(self) -> float:
        """As of its latest answer."""
        return parsedate_to_datetime(self._date).timestamp()

    def _note_date(self, headers: Mapping[str, str]) -> None:
        self._date = headers.get("date") or self._date

    def _pooled(self, session: Any) -> Any:
        """Prepares a session of the library `requests`."""
        from requests.adapters import HTTPAdapter

        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(pool_maxsize=CONNECTIONS))
        session.hooks["response"].append(lambda response, **_: self._note_date(response.headers))
        return session

    def reach(self, key: str) -> None:
        """A listing comes first, since only that tells a missing bucket from a missing object."""
        with self._first_request:
            if self._given_up and (not self.has_answered or time.monotonic() < self._given_up[1]):
                raise self._given_up[0]
            if self.has_answered:
                return
            outcome: list[Exception | None] = []
            # No client's timeouts add up to a limit.
            asking = threading.Thread(target=lambda: outcome.append(self._greet(key)), daemon=True)
            asking.start()
            asking.join(FIRST_ANSWER_SECONDS)
            silence = Answer(None, f"no answer within {FIRST_ANSWER_SECONDS:.0f} seconds")
            if error := (outcome[0] if outcome else self._failure("", silence)):
                self._given_up = (error, 0.0) if isinstance(error, StoreFailure) else None
                raise error
            self.has_answered = True

    def _greet(self, key: str) -> Exception | None:
        try:
            with self.naming_failures("", is_listing=True):
                self._connect()
                self._listing(key, True, 1)
        except StoreFailure as error:
            if error.answer.status != 403:  # One may have the right to read and not to list.
                return error
            self._refusal = error.answer.words
        except Exception as error:
            return error
        return None

    @contextmanager
    def naming_failures(self, key: str, is_listing: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (answer := self._answer_in(error)) is None:
                raise
            if answer.status == 404 and not (answer.lacks_bucket or is_listing):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.root + key) from None
            failure = self._failure(key, answer)
            if answer.status is None:
                self._given_up = failure, time.monotonic() + SECONDS_GIVEN_UP
            raise failure from None

    def _failure(self, key: str, answer: Answer) -> StoreFailure:
        if answer.status == 404:
            cause = f"the bucket {self.root} does not exist"
        elif answer.status is None:
            cause = f"{self.root} cannot be reached: {answer.words}"
        elif answer.status in (401, 403):
            # The answer to HEAD has no body, and so gives no reason.
            words = (self._refusal or answer.words).rstrip(".")
            cause = f"no access to {self.root}{key}: {words}; check {self.credentials_are_in}, and their rights"
        else:
            cause = f"{self.root}{key}: {answer.words}"
        return StoreFailure(f"{self._store_name}: {' '.join(cause.split())}", answer)

    def delete_if_there(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.delete(key)


class ObjectStore(ABC):
    """One cloud's storage, as a pipeline and its environment configure it."""

    # The start of the keys of its Hadoop connector, and the schemes that the connector serves.
    hadoop_prefix: ClassVar[str]
    hadoop_schemes: ClassVar[tuple[str, ...]]
    # The starts of the keys that say who it is. Where Hadoop has one already, it is given none.
    login_keys: ClassVar[tuple[str, ...]] = ()
    # Whether its `spark_defaults` may hold one, because the connector does not read the environment.
    gives_spark_secrets: ClassVar[bool] = False

    def __init__(self, spark_conf: Mapping[str, str]) -> None:
        start = HADOOP + self.hadoop_prefix
        self.hadoop = {key.removeprefix(start): value for key, value in spark_conf.items() if key.startswith(start)}

    def setting(self, key: str, *variables: str) -> str | None:
        """Hadoop's key, which Envelope's files use, comes before the environment."""
        return self.hadoop.get(key) or next(filter(None, map(os.getenv, variables)), None)

    @abstractmethod
    def bucket(self, root: str, name: str) -> Bucket: ...

    @abstractmethod
    def spark_defaults(self) -> dict[str, str | None]:
        """Session settings with which Spark reaches the same store, as the same user, as the driver's own client."""


@contextmanager
def importing_extra(extra: str, scheme: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise RunError(
            f"{scheme} paths need the extra '{extra}'; in Envelope Operator's folder, run: pip install '.[{extra}]'"
        ) from None


def root_cause(error: BaseException) -> str:
    """Each layer of an HTTP client wraps the one below, whose few words say it all."""
    while cause := getattr(error, "inner_exception", None) or error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
