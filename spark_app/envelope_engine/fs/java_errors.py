"""Hadoop's exceptions as Python's own."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException

CODES = {"FileNotFoundException": errno.ENOENT, "FileAlreadyExistsException": errno.EEXIST}
NO_LOGIN = "HDFS requires Kerberos, and there is no login; run kinit or, in a cluster, set spark.kerberos"
MAX_CAUSES = 20


def java_messages(error: Exception) -> list[str]:
    """The messages of the Java exception behind an error and of its causes, the outermost first, if there is one."""
    throwable: Any = None
    if isinstance(error, Py4JJavaError | CapturedException):
        throwable = error.java_exception if isinstance(error, Py4JJavaError) else error._origin
    messages: list[str] = []
    while throwable is not None and len(messages) < MAX_CAUSES:
        messages.append(throwable.getMessage() or throwable.getClass().getSimpleName())
        throwable = throwable.getCause()
    return [NO_LOGIN] if any("Client cannot authenticate via" in message for message in messages) else messages


@contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, CapturedException) as error:
        kind = error.java_exception.getClass().getSimpleName() if isinstance(error, Py4JJavaError) else ""
        # The NameNode's messages go on with its stack trace.
        cause = (java_messages(error) or [str(error)])[0].partition("\n")[0]
        raise OSError(CODES.get(kind, errno.EIO), cause, path) from None
