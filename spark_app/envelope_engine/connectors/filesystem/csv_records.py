"""Strict CSV records with their line numbers, in the dialect that Spark will be told to read."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

# Private-use characters stand in for what the csv module cannot take: long separators and escapes inside quotes only.
LONG_SEPARATOR, ESCAPED = "\ue000", "\ue001"
MAX_VALUE_CHARACTERS = 64 << 20
csv.field_size_limit(MAX_VALUE_CHARACTERS)


@dataclass(slots=True)
class CsvRecord:
    line: int
    fields: list[str]
    spans_lines: bool

    @property
    def is_blank(self) -> bool:
        return not "".join(self.fields).strip(" \t")


class CsvRecords:
    """Empty lines and comments are passed over."""

    def __init__(
        self, path: Location, lines: Iterable[str], separator: str, options: FilesystemInputOptions, skipped: int
    ) -> None:
        self.path = path
        self.lines = islice(lines, skipped, None)
        self.separator = separator
        self.options = options
        self.line_ends: set[str] = set()
        # It may lie within a value.
        self.first_line_end = ""
        self._line, self._first_line = skipped, 0

    def __iter__(self) -> Iterator[CsvRecord]:
        options = self.options
        reader = csv.reader(
            self._prepared(),
            delimiter=self.separator if len(self.separator) == 1 else LONG_SEPARATOR,
            quotechar=options.quote or None,
            quoting=csv.QUOTE_MINIMAL if options.quote else csv.QUOTE_NONE,
            skipinitialspace=options.ignore_leading_ws,
            strict=options.mode == "FAILFAST",
        )
        try:
            for fields in reader:
                if fields:
                    yield CsvRecord(self._first_line, fields, self._line > self._first_line)
                self.line_ends.add(self._line_end)
                self._first_line = 0
        except csv.Error as error:
            raise RunError(f"{self.path}, line {self._first_line}: {_quote_problem(error, options.quote)}") from None

    def _prepared(self) -> Iterator[str]:
        quote, escape, comment = self.options.quote, self.options.escape, self.options.comment
        escaped = (
            re.compile(f"{re.escape(escape)}[{re.escape(escape + quote)}]") if escape and escape != quote else None
        )
        padding = re.compile(rf"(?<={re.escape(quote)}) +(?={re.escape(self.separator)}|[\r\n]|$)")
        for line in self.lines:
            self._line += 1
            if not self._first_line:
                if comment and line.startswith(comment):
                    continue
                self._first_line = self._line
            self._line_end = line[len(line.rstrip("\r\n")) :]
            self.first_line_end = self.first_line_end or self._line_end
            if escaped:
                line = escaped.sub(ESCAPED, line)
            if quote and self.options.ignore_trailing_ws:
                line = padding.sub("", line)
            yield line if len(self.separator) == 1 else line.replace(self.separator, LONG_SEPARATOR)


def _quote_problem(error: csv.Error, quote: str) -> str:
    if "expected after" in str(error):
        return (
            f"text follows a closing {quote}; a {quote} inside a value is written twice. "
            "If this file puts a backslash before it, set escape; if it has no quoting, set quote to an empty string"
        )
    return f"a {quote} opens a value that is never closed; close it, or set quote to an empty string"
