"""Confirming a plain CSV file with one regular expression, which RE2 runs at many times a parser's pace.

A file that does not match is not wrong. It only takes the slower, general way.
"""

import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from pyspark.sql import types as T

from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

SEPARATORS = (",", ";", "\t", "|")
COMMENTS = "#;%!/*"
MAX_COLUMNS = 500
CHUNKS_AT_ONCE = 4
LEAP_YEAR = "[12][0-9](?:0[48]|[2468][048]|[13579][26])|2000"
DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
DATE = f"(?:[12][0-9]{{3}}-(?:{DAY})|(?:{LEAP_YEAR})-02-29)"
REAL = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
# The usual spellings: each is certain to fit its type, and to be inferred as it.
USUAL: dict[T.DataType, str] = {
    T.ByteType(): "-?[0-9]{1,2}",
    T.ShortType(): "-?[0-9]{1,4}",
    T.IntegerType(): "0|-?[1-9][0-9]{0,8}|1[0-9]{9}",
    T.LongType(): "0|-?[1-9][0-9]{0,17}",
    T.DoubleType(): REAL,
    T.BooleanType(): "true|false|True|False|TRUE|FALSE",
    T.DateType(): DATE,
    T.TimestampType(): rf"{DATE}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{{1,6}})?Z?",
}


def has_full_rows(path: Location, options: FilesystemInputOptions, separator: str, width: int) -> bool:
    """Whether it is UTF-8 with one row of `width` values on each line, none of them an empty row."""
    if not _applies(path, options, separator, width):
        return False
    values = _Values(options, separator)
    value, visible = values.any, values.visible
    # A row with a value in one of its first two columns is not an empty one.
    start = f"(?:{visible}[{separator}]{value}|[{separator}]{visible})"
    with suppress(*[UnicodeError] * (options.mode != "FAILFAST")):
        return _every_line_matches(
            path, start + f"[{separator}]{value}" * (width - 2), options.comment, skip_header=False
        )
    return False


def has_usual_values(
    path: Location, options: FilesystemInputOptions, separator: str, types: Sequence[T.DataType]
) -> bool:
    """Whether every value is empty or a usual spelling of its column's type, so that a bare cast reads it."""
    values = list(map(_Values(options, separator).of_type, types))
    if (
        None in values
        or options.mode != "FAILFAST"
        or options.date_format
        or options.timestamp_format
        or not _applies(path, options, separator, len(types))
    ):
        return False
    return _every_line_matches(
        path, f"[{separator}]".join(map(str, values)), options.comment, skip_header=options.header
    )


def _applies(path: Location, options: FilesystemInputOptions, separator: str, width: int) -> bool:
    usual_dialect = (
        options.quote in ('"', "'", "")
        and options.escape in (None, options.quote, "\\")
        and options.comment in ("", *COMMENTS.replace(separator, ""))
    )
    readable = text_files.is_utf8(options.encoding) and path.suffix not in text_files.HADOOP_CODECS
    return usual_dialect and readable and separator in SEPARATORS and 1 < width <= MAX_COLUMNS


class _Values:
    """Patterns for one value in a dialect, in the spellings on which all readers agree."""

    def __init__(self, options: FilesystemInputOptions, separator: str) -> None:
        # For no quote, Spark takes the null character.
        self._quote = quote = options.quote or r"\x00"
        escape = re.escape(options.escape or "") or quote
        self._has_quotes = bool(options.quote)
        bare, blank = rf"[^{quote}{separator}\r\n]*", " " if separator == "\t" else r" \t"
        escaped = f"{escape}[{quote}{escape}]"
        letter, seen = (rf"(?:[^{quote}{escape}\r\n{besides}]|{escaped})" for besides in ("", r"\x00- "))
        # Trimming leaves what is within quotes, which a reader that has dropped them cannot tell.
        if options.ignore_leading_ws or options.ignore_trailing_ws:
            filled = f"{seen}(?:{letter}*{seen})?"
            self.any = self._bare_or_quoted(bare, f"(?:{filled})?")
        else:
            filled = rf"[ \t]*{seen}{letter}*"
            self.any = self._bare_or_quoted(bare, f"{letter}*")
        self.visible = self._bare_or_quoted(rf"[{blank}]*[^{quote}{separator}\x00- ]{bare}", filled)

    def _bare_or_quoted(self, bare: str, within: str) -> str:
        return f"(?:{bare}|{self._quote}{within}{self._quote})" if self._has_quotes else f"(?:{bare})"

    def of_type(self, kind: T.DataType) -> str | None:
        if kind == T.StringType():
            return self.any
        if kind == T.NullType():
            return self._bare_or_quoted("", "")
        usual = USUAL.get(kind)
        if isinstance(kind, T.DecimalType) and kind.precision > kind.scale:
            fraction = rf"(?:\.[0-9]{{1,{kind.scale}}})?" if kind.scale else ""
            usual = f"-?(?:0|[1-9][0-9]{{0,{kind.precision - kind.scale - 1}}}){fraction}"
        return usual and self._bare_or_quoted(f"(?:{usual})?", f"(?:{usual})?")


def _every_line_matches(path: Location, row: str, comment: str, skip_header: bool) -> bool:
    """RE2 releases the interpreter's lock, so a few chunks are matched while the next is read."""
    line_end, remark = None, rf"[{comment}][^\r\n]*" if comment else ""
    row += f"|{remark}" if comment else ""
    with ThreadPoolExecutor(CHUNKS_AT_ONCE) as pool:
        pending: deque[Future[bool]] = deque()
        for chunk in text_files.utf8_chunks(path):
            is_first = line_end is None
            line_end = line_end or (r"\r\n" if chunk[: chunk.find(b"\n")].endswith(b"\r") else r"\n")
            header = rf"(?:(?:{remark})?{line_end})*[^\r\n]*{line_end}" if skip_header and is_first else ""
            pending.append(pool.submit(_matches, chunk, rf"\A{header}(?:(?:{row})?{line_end})*(?:{row})?\z"))
            if len(pending) == CHUNKS_AT_ONCE and not pending.popleft().result():
                return False
        return all(match.result() for match in pending)


def _matches(chunk: bytes, pattern: str) -> bool:
    try:
        return text_files.matches(chunk, pattern)
    except OverflowError:  # The pattern of a very wide file is too large for RE2.
        return False
