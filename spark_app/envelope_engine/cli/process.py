"""Settings of the whole process, which only the command may make."""

import atexit
import gc
import io
import logging
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Looks the stream up each time, since the live display swaps it."""
        with suppress(OSError):
            sys.stderr.write(self.format(record) + "\n")


def prepare() -> None:
    # Importing PySpark makes many objects and frees none, so frequent collections only cost time.
    gc.set_threshold(500_000)
    # A run that gets so far is a long one, whose garbage keeps the JVM's objects alive too.
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))
    atexit.register(gc.freeze)  # Nor need Python search them for garbage as it ends.
    # Kubernetes stops a pod with SIGTERM. It ends a run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Each staged output holds a lock file open.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Plugins in the working directory are found last, by this process and by Spark's Python workers.
    sys.path.append(str(Path.cwd()))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    handler = _StandardError()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("envelope")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    # py4j logs a stack trace for every call that Ctrl-C interrupts.
    logging.getLogger().addHandler(logging.NullHandler())
