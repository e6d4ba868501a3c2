"""The cause of a Spark failure, without stack traces and query plans."""

import re
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException, PythonException

from envelope_engine.fs.java_errors import java_messages

NOISE = re.compile(r"\s*SQLSTATE: \w+|\[USER_RAISED_EXCEPTION\] |Suggestion: .*|To process malformed records.*")
TRAILER = re.compile(r";?\n(?:== |'?[A-Z]\w+ \[|'?[A-Z]\w+(?: .*)?\n[+:]- |\tat |JVM stacktrace|Driver stacktrace)")
ANSI_HINT = "For the lenient SQL of Spark 2, set application.spark.conf.spark.sql.ansi.enabled = false."
ANSI_ERRORS = ("[CAST_INVALID_INPUT]", "[CAST_OVERFLOW]", "[DIVIDE_BY_ZERO]", "[ARITHMETIC_OVERFLOW]", "[INVALID_ARRAY")
DATA_LOSS = (
    "Kafka no longer has messages that this stream has not read. To accept the loss, reset the group's offsets and "
    "give application.checkpoint.path a new folder."
)
WRAPPERS = (
    "[STREAM_FAILED]",
    "Job aborted",
    "[TASK_WRITE_FAILED]",
    "Exception thrown in awaitResult",
    "Multiple failures",
)


def explain(error: Exception) -> str | None:
    if isinstance(error, PythonException):
        return f"a Python function failed: {str(error).strip().splitlines()[-1]}"
    if not (messages := java_messages(error) or [str(error)] * isinstance(error, PySparkException)):
        is_gone = isinstance(error, Py4JError | ConnectionError) and not _jvm_answers()
        return "Spark's JVM stopped answering; it may have run out of memory" if is_gone else None
    if lost := next((message for message in reversed(messages) if "failOnDataLoss" in message), None):
        return f"{_clean(lost).partition('. ')[0].rstrip('.')}. {DATA_LOSS}"
    causes = [_clean(message) for message in messages if not message.startswith(WRAPPERS)] or [_clean(messages[-1])]
    text = causes[0] if causes[-1] in causes[0] or causes[0].startswith(ANSI_ERRORS) else f"{causes[0]} {causes[-1]}"
    return f"{text} {ANSI_HINT}" if text.startswith(ANSI_ERRORS) else text


def _jvm_answers() -> bool:
    """py4j's errors do not tell a JVM that is gone from one that lacks a class or a method."""
    java: Any = SparkContext._jvm
    try:
        java.System.nanoTime()
    except (Py4JError, ConnectionError, AttributeError, TypeError):
        return False
    return True


def _clean(message: str) -> str:
    return " ".join(NOISE.sub("", TRAILER.split(message)[0]).split())
