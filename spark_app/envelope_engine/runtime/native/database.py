"""DuckDB, in memory and in this process: its settings, its limits, and stopping its queries."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
from duckdb.func import PythonUDFType

from envelope_engine.fs.location import Location
from envelope_engine.runtime import machine
from envelope_engine.runtime.native.java_digits import java_digits
from envelope_engine.runtime.native.spark_hashes import HASHES
from envelope_engine.runtime.native.sql.repeated_sums import needs_one_thread
from envelope_engine.runtime.native.sql.rules import CAUSE_MARK

T = TypeVar("T")
BATCH_ROWS = 100_000
# What a JVM holds before Spark has run anything, and what each of DuckDB's threads needs to join and sort.
IDLE_JVM_BYTES, BYTES_A_THREAD = 512 << 20, 256 << 20
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # DuckDB would keep what it read of an object store in the memory that joins need.
    "enable_external_file_cache": False,
    "disabled_optimizers": ",".join(
        [
            # It answers MIN, MAX and COUNT from a file's statistics, even if the data is damaged or says otherwise.
            "statistics_propagation",
            # These two treat the constants 0.0 and -0.0 as the same.
            "common_subexpressions",
            "common_aggregate",
            # These two copy every row, to save a scan that costs far less.
            "distinct_aggregate_rewrite",
            "common_subplan",
        ]
    ),
}


class QueryFailed(Exception):
    """DuckDB, or a reader that it drives, could not give the whole result."""


def memory_limit(asked: int | None) -> int:
    """The other half is for Python, for Arrow and for what DuckDB does not count."""
    half = (machine.memory_bytes() - IDLE_JVM_BYTES * machine.under_spark_submit()) // 2
    return max(BYTES_A_THREAD // 2, min(half, asked or half))


class Database:
    """One DuckDB instance. Queries from any thread take turns, and can be interrupted."""

    def __init__(self, scratch: Path, memory: int) -> None:
        self.scratch = scratch
        limits = {"memory_limit": f"{memory}B", "temp_directory": str(scratch / "spilled")}
        self._connection = duckdb.connect(config=SETTINGS | limits)
        # DuckDB would use the machine's zone and calendar, for files that hold a timestamp in different ways.
        self._connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
        # DuckDB follows a limit on CPU, but a pod without one may see far more cores than its memory serves.
        [[cores]] = self._connection.execute("SELECT current_setting('threads')").fetchall()
        self._threads = max(1, min(machine.requested_cores() or cores, cores, memory // BYTES_A_THREAD))
        self._connection.execute(f"SET threads = {self._threads}")
        # Each open query, and whether it may go on.
        self._open: dict[duckdb.DuckDBPyConnection, bool] = {}
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._has_client = False
        # The queries on scratch files, whose rows are as good as pinned. Each with one for the columns that it has.
        self.settled: dict[str, str] = {}
        self._connection.create_function("java_digits", java_digits, ["DOUBLE"], "VARCHAR")
        for name, (function, kind) in HASHES.items():
            self._connection.create_function(name, function, None, kind, type=PythonUDFType.ARROW)

    def address(self, path: Location) -> str:
        """What DuckDB calls the file. An object store's comes through the driver's own client."""
        make_client, address = path.through_fsspec()
        with self._lock:
            if make_client and not self._has_client:
                self._connection.register_filesystem(make_client())
                self._has_client = True
        return address

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._lock:
            cursor = self._connection.cursor()
            self._open[cursor] = True
        try:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor
        # A stream's failure comes through Arrow, and a damaged file's bytes may be in the message.
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise QueryFailed(_cause(error)) from error
        finally:
            with self._lock:
                del self._open[cursor]
            cursor.close()

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:
            return self._in_turn(cursor, lambda: self._whole(cursor, query))

    def batches(self, query: str) -> Iterator[Any]:
        with self._cursor() as cursor:
            if needs_one_thread(query):  # Other queries take turns with a stream, and would be held to it too.
                self._in_turn(cursor, partial(self._whole, cursor, f"CREATE TEMP TABLE result AS {query}"))
                query = "FROM result"
            with closing(self._in_turn(cursor, lambda: cursor.sql(query).to_arrow_reader(BATCH_ROWS))) as reader:
                while (batch := self._in_turn(cursor, lambda: next(reader, None))) is not None:
                    yield batch

    def _whole(self, cursor: duckdb.DuckDBPyConnection, query: str) -> list[tuple[Any, ...]]:
        if not needs_one_thread(query):
            return cursor.execute(query).fetchall()
        cursor.execute("SET threads = 1")
        try:
            return cursor.execute(query).fetchall()
        finally:
            cursor.execute(f"SET threads = {self._threads}")

    def _in_turn(self, cursor: duckdb.DuckDBPyConnection, work: Callable[[], T]) -> T:
        """One query uses every core and may need all the memory, so the steps' threads take turns."""

        def alone() -> T:
            with self._turn:
                if not self._open[cursor]:
                    raise QueryFailed("the query was stopped")
                return work()

        if threading.current_thread() is not threading.main_thread():
            return alone()
        # Ctrl-C reaches only the main thread, and not while that is inside DuckDB.
        with ThreadPoolExecutor(1) as worker:
            result = worker.submit(alone)
            try:
                return result.result()
            finally:
                while not result.done():
                    self.interrupt()
                    wait([result], 0.05)

    def interrupt(self) -> None:
        """Stops the running query and those that wait. It may miss one that is just starting."""
        with self._lock:
            for cursor in self._open:
                self._open[cursor] = False
                cursor.interrupt()

    def close(self) -> None:
        self._connection.close()
        pa.default_memory_pool().release_unused()


def _cause(error: Exception) -> str:
    """Without the kind of error and the generated SQL, which mean nothing to a user."""
    text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
    if len(marked := text.partition("\n\nLINE ")[0].split(CAUSE_MARK)) > 2:
        text = marked[1]
    return " ".join(re.sub(r"\A[A-Za-z ]+ Error: |\n\nLINE [0-9]+: .*|\n\nPossible .*", "", text, flags=re.S).split())
