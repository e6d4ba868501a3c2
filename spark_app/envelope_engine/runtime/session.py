"""What components may ask of a runtime, beyond DataFrame expressions."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pyspark.sql import DataFrame, SparkSession

from envelope_engine.core.errors import RunError
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.file_access import FileAccess
from envelope_engine.runtime.pinning import Pinning
from envelope_engine.runtime.transfer import RowTransfer

if TYPE_CHECKING:
    from envelope_engine.runtime.jvm.bridge import Jvm


class Session(ABC):
    """One runtime, for one attempt at a run. It runs queries itself, and has a part for each other role."""

    runtime: ClassVar[Literal["spark", "native"]]
    # The class of what stands for a DataFrame.
    rows_type: ClassVar[type] = DataFrame
    files: FileAccess
    pinning: Pinning
    transfer: RowTransfer

    def __init__(self, storage: Storage) -> None:
        self.storage, self._held = storage, ExitStack()
        # By step: given a failure's cause, an input may know a better one.
        self.diagnoses: dict[str, Callable[[str], str | None]] = {}
        # Only this user can read it.
        self._scratch = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="envelope-")))

    @property
    @abstractmethod
    def jvm(self) -> "Jvm":
        """The native runtime raises NeedsSpark, here and in the next three."""

    @property
    @abstractmethod
    def spark(self) -> SparkSession: ...

    @property
    def application_id(self) -> str:
        return str(self.spark.conf.get("spark.app.id"))

    @abstractmethod
    def needs_spark(self, what: str) -> None:
        """Says that the data holds something that only Spark is known to get right."""

    def load_connector(self, name: str) -> None:
        """Makes the jars under that name in a `jars.toml` usable."""
        self.needs_spark(f"the {name} connector")
        self.jvm.load_connector(name)

    def allowed(self, query: str) -> str:
        """Spark runs a command such as INSERT as soon as it is given one, so a dry run must not get that far."""
        if self.storage.is_read_only:
            from envelope_engine.spec.formats.queries import only_reads  # The parser is slow to import.

            if not only_reads(query):
                raise RunError("its SQL is a command and not a query, so only `envelope run` runs it")
        return query

    @abstractmethod
    def sql(self, query: str) -> DataFrame:
        """If it is `allowed`."""

    @abstractmethod
    def register(self, name: str, rows: DataFrame) -> None:
        """Makes the rows a table for later queries."""

    @abstractmethod
    def explain(self, error: Exception) -> str | None:
        """The cause of a failure that the runtime reported, or None for any other error."""

    def failing_sql(self, error: Exception) -> str | None:
        """The piece of a query that a failure points at."""
        return None

    @abstractmethod
    def cancel(self) -> None:
        """Stops what is running. Called from another thread."""

    def close(self) -> None:
        self._held.close()
