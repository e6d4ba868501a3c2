"""Hadoop's exceptions as Python's own."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from envelope_engine.runtime import spark_errors

CODES = {"FileNotFoundException": errno.ENOENT, "FileAlreadyExistsException": errno.EEXIST}


@contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        kind = error.java_exception.getClass().getSimpleName() if isinstance(error, Py4JJavaError) else ""
        raise OSError(CODES.get(kind, errno.EIO), spark_errors.explain(error), path) from None
