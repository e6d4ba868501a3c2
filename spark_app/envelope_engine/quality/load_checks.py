"""Load checks: a step's files before they are read, and its columns after."""

import codecs
from collections import deque

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.connectors.filesystem.listing import list_files
from envelope_engine.core.errors import NeedsSpark, RunError
from envelope_engine.core.report import CheckResult, verdict
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.sdk.context import Context
from envelope_engine.spec.model.checks import LoadCheck

MAGIC = {b"PAR1": "parquet", b"Obj\x01": "avro", b"ORC": "orc"}


def check_files(check: LoadCheck, context: Context, pattern: str) -> CheckResult:
    try:
        paths = list_files(context.storage, pattern, context.warn).paths
    except RunError:
        paths = []
    if check.type == "EXIST" or not paths:
        passed = check.type == "EXIST" and bool(paths) == (check.option.lower() == "true")
        return result_of(check, passed, f"{pattern} has {len(paths)} file(s)")
    try:
        for path in paths:
            with text_files.reading(path, check.option, "it has other bytes"):
                if check.type == "ENCODING":
                    deque(text_lines.lines(context.session, path, check.option), maxlen=0)
                elif check.option.lower() not in (found := _formats_of(context, path)):
                    raise RunError(f"{path} looks like {found[0]}, not {check.option}")
    except NeedsSpark:
        raise
    except RunError as error:
        return result_of(check, False, error.cause)
    return result_of(check, True, f"{pattern} is {check.option}")


def check_columns(check: LoadCheck, count: int) -> CheckResult:
    exact = check.type == "EXACT_COLUMN_NUM"
    passed = count == int(check.option) if exact else count >= int(check.option)
    wanted = f"{'exactly' if exact else 'at least'} {check.option}"
    return result_of(check, passed, f"{check.source} has {count} column(s), {'' if passed else 'not '}{wanted}")


def result_of(check: LoadCheck, passed: bool | None, message: str) -> CheckResult:
    return CheckResult(
        status=verdict(passed),
        message=message,
        subtype=check.type,
        step=check.source,
        expected=check.option,
        blocking=check.blocking,
    )


def _formats_of(context: Context, path: Location) -> list[str]:
    """What the file's start could be."""
    if path.suffix in text_files.HADOOP_CODECS:
        start = next(text_lines.lines(context.session, path, errors="replace"), "").encode()
    else:
        with text_files.open_bytes(path) as file:
            start = file.read(1024).removeprefix(codecs.BOM_UTF8)
    # A header may start with the same letters, but text has no NUL.
    binary = [name for magic, name in MAGIC.items() if start.startswith(magic) and b"\0" in start]
    return binary or ["json" if start.lstrip()[:1] in (b"{", b"[") else "csv", "text"]
