"""Checks CSV files before a runtime reads them.

Both runtimes misread silently: an unclosed quote swallows the rows after it, wrong bytes become U+FFFD, and a file
whose columns come in another order is read by position. So every file is checked here, with its line numbers.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.connectors.filesystem.csv_header import (
    check_against_schema,
    folded,
    is_the_real_header,
    preamble_of,
)
from envelope_engine.connectors.filesystem.csv_patterns import SEPARATORS, has_full_rows
from envelope_engine.connectors.filesystem.csv_records import CsvRecord, CsvRecords
from envelope_engine.core.errors import RunError
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.session import Session
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

SAMPLE_ROWS = 30
ENCODING_CURE = "set encoding to the one it was saved in, such as windows-1252 or UTF-16, or save it as UTF-8"
TITLE_CURE = "set skip-rows to the number of lines above the header"


@dataclass
class Layout:
    """What the files have in common."""

    separator: str = ","
    # The header's names, or None for no header or no rows.
    names: list[str] | None = None
    width: int = 0
    spans_lines: bool = False
    # Typed as `a, b, c`: a space after each separator, which is no part of the values.
    is_spaced: bool = False
    # See FileSet.has_regular_rows.
    is_regular: bool = True
    sample: list[list[str]] = field(default_factory=list)
    empty_rows: Counter[Location] = field(default_factory=Counter)
    mixed_line_ends: Location | None = None
    # Spark takes a file's first line end for that of all rows. These need an empty line with theirs on top.
    misleading: dict[Location, str] = field(default_factory=dict)
    # How many lines stand above each file's header or rows.
    skipped: Counter[Location] = field(default_factory=Counter)


class Survey:
    def __init__(
        self, session: Session, options: FilesystemInputOptions, declared: Sequence[str], trusts_header: bool
    ) -> None:
        """`declared` holds the schema's names, if any. With `trusts_header`, any words pass for a header."""
        self.trusts_header = trusts_header
        self.session = session
        self.options = options
        self.declared = declared
        self.strict = options.mode == "FAILFAST"
        self.layout = Layout(options.separator or ",", width=len(declared))
        self.first: Location | None = None

    def of(self, paths: Sequence[Location]) -> Layout:
        for path in paths:
            with text_files.reading(path, self.options.encoding, ENCODING_CURE):
                self.look_at_head(path)
                if self.layout.skipped[path] or not has_full_rows(
                    self.session.files.unpacked(path), self.options, self.layout.separator, self.layout.width
                ):
                    self.layout.is_regular = False
                    if not self.strict:
                        self.session.needs_spark(f"CSV that may be malformed, with the mode {self.options.mode}")
                    self._check_rows(path)
        if self.layout.spans_lines and self.layout.mixed_line_ends:
            raise RunError(
                f"{self.layout.mixed_line_ends} mixes kinds of line end, which Spark misreads when a quoted value "
                "spans lines; save it with one kind"
            )
        return self.layout

    def look_at_head(self, path: Location) -> None:
        with text_files.reading(path, self.options.encoding, ENCODING_CURE):
            preamble = preamble_of(path, list(islice(self._lines(path), SAMPLE_ROWS)), self.options, self.declared)
            self.layout.skipped[path] = preamble.lines
            if self.first is None and not self.options.separator:
                self.layout.separator = preamble.separator or self._find_separator(path)
            self._check_head(path)

    def _lines(self, path: Location) -> Iterator[str]:
        return text_lines.lines(self.session, path, self.options.encoding, "strict" if self.strict else "replace")

    def _records(self, path: Location, separator: str) -> CsvRecords:
        return CsvRecords(path, self._lines(path), separator, self.options, self.layout.skipped[path])

    def _widths(self, path: Location, separator: str) -> list[int]:
        with suppress(RunError):
            rows = (record for record in self._records(path, separator) if not record.is_blank)
            return [len(record.fields) for record in islice(rows, SAMPLE_ROWS)]
        return []

    def _find_separator(self, path: Location) -> str:
        by_comma = self._widths(path, ",")
        if by_comma and by_comma[0] > 1 and len(set(by_comma)) == 1 and len(self.declared) in (0, by_comma[0]):
            return ","
        if len(self.declared) == 1:
            return ","
        others = {separator: self._widths(path, separator) for separator in SEPARATORS if separator != ","}
        # The first rows may be a title, which is reported later.
        likely = [
            sep for sep, widths in others.items() if widths and (widths[0] > 1 or min(widths[len(widths) // 2 :]) > 1)
        ]
        if not likely or (by_comma and by_comma[0] > 1 and all(len(set(others[sep][1:])) > 1 for sep in likely)):
            return ","
        if len(likely) > 1 or not (self.options.header or self.declared):
            shown = " or ".join(repr(separator) for separator in likely)
            raise RunError(f"{path} seems to be separated by {shown}, not by commas; set separator to the right one")
        return likely[0]

    def _check_head(self, path: Location) -> None:
        sample = list(islice(self._records(path, self.layout.separator), SAMPLE_ROWS))
        rows = [record for record in sample if not record.is_blank]
        self.layout.is_regular &= bool(rows) and (rows[0].line == 1 or bool(self.options.comment))
        if not rows:
            return
        first = rows[0]
        if any("\0" in value for value in first.fields) and text_files.is_utf8(self.options.encoding):
            raise UnicodeError
        names = [name.strip() for name in first.fields]
        if self.first is None:
            self.layout.sample = [record.fields for record in rows[self.options.header :]]
            self._notice_spacing(first)
        if self.options.header:
            self._check_header(path, names, sample, rows)
        elif self.declared and folded(names) == folded(self.declared):
            raise RunError(f"{path}, line {first.line}: this row holds the columns' names; set header to true")
        self.layout.width = self.layout.width or len(names)
        self.first = self.first or path

    def _notice_spacing(self, first: CsvRecord) -> None:
        spaced = len(first.fields) > 1 and all(name.startswith(" ") for name in first.fields[1:])
        if spaced and self.options.header and not self.options.written("ignore_leading_ws"):
            self.layout.is_spaced = True
            self.options = self.options.model_copy(update={"ignore_leading_ws": True})

    def _check_header(self, path: Location, names: list[str], sample: list[CsvRecord], rows: list[CsvRecord]) -> None:
        where = f"{path}, line {rows[0].line}"
        if len(sample[0].fields) > 1 and sample[0] is not rows[0]:
            raise RunError(f"{path}, line {sample[0].line}: an empty row stands above the header; {TITLE_CURE}")
        filled = [sum(bool(value.strip()) for value in record.fields) for record in rows]
        lone_cell = filled[0] == 1 and (len(names) != 2 or names[0]) and len(rows) > 1
        narrow = len(rows) > 2 and len(rows[-1].fields) == len(rows[-2].fields) > len(names) * 2
        is_title = narrow or (lone_cell and min(filled[len(filled) // 2 :]) > 1)
        if is_title and self.options.skip_rows is None:
            raise RunError(
                f"{where}: this looks like a title, not the header; {TITLE_CURE}. "
                f"If the file has one column, set separator to a character that it does not hold"
            )
        below = [record.fields for record in rows[1:]]
        is_known = self.options.skip_rows is not None or self.declared or self.layout.names
        if not is_known and below and is_the_real_header(below[0], below[1:]):
            raise RunError(
                f"{where}: this looks like a title, and line {rows[1].line} like the header; "
                f"set skip-rows to {rows[1].line - 1}, or to 0 if this is the header"
            )
        known = self.layout.names
        if known is not None and folded(known) != folded(names):
            raise RunError(f"{where}: the columns differ from those of {self.first}; set merge-by-name to true")
        if (
            self.declared
            and folded(names) != folded(self.declared)
            and sorted(folded(names)) == sorted(folded(self.declared))
        ):
            raise RunError(f"{where}: the header has the schema's columns in another order; list them as the file does")
        if self.declared and self.strict and len(names) != len(self.declared):
            raise RunError(
                f"{where}: the header has {len(names)} columns but the schema has {len(self.declared)}; "
                + self._header_cure(names)
            )
        if self.declared:
            check_against_schema(where, names, self.declared, self.trusts_header)
        self.layout.names = known or names

    def _header_cure(self, names: list[str]) -> str:
        if len(names) > len(self.declared) and not names[-1]:
            return "the line ends with a separator, so remove that from every line, or add a last field to the schema"
        if len(names) == 1:
            return "check separator"
        longer, shorter = sorted((names, self.declared), key=len, reverse=True)
        odd = [name for name, key in zip(longer, folded(longer), strict=True) if key not in folded(shorter)]
        owner = "header" if longer is names else "schema"
        return f"only the {owner} has {', '.join(map(repr, odd[:5]))}" if odd else "a name is repeated"

    def _check_rows(self, path: Location) -> None:
        layout = self.layout
        records = self._records(path, layout.separator)
        for record in records:
            if record.spans_lines:
                layout.spans_lines = True
                if any("\r" in value for value in record.fields):
                    self.session.needs_spark("CSV with a carriage return inside quotes")
            if not record.is_blank and max(layout.separator.join(record.fields)) <= " ":
                self.session.needs_spark("CSV with a line of control characters")  # Spark takes it for blank.
            if record.is_blank and (layout.width != 1 or record.fields != [""]):
                if len(record.fields) != layout.width or layout.width == 1:
                    self.session.needs_spark("CSV with a line of white space")
                layout.empty_rows[path] += 1
            elif len(record.fields) != layout.width and self.strict:
                raise RunError(f"{path}, line {record.line}: {self._ragged(record)}")
        if len(ends := records.line_ends - {""}) > 1:
            layout.mixed_line_ends = path
        elif ends and records.first_line_end not in ends:
            layout.misleading[path] = ends.pop()

    def _ragged(self, record: CsvRecord) -> str:
        layout = self.layout
        expected = "the schema" if self.declared else "the header" if self.options.header else "the first row"
        cure = (
            f"put values that hold {layout.separator!r} in quotes"
            if len(record.fields) > layout.width
            else "mend the row"
        )
        return (
            f"the row has {len(record.fields)} fields but {expected} has {layout.width}; {cure}, check separator, "
            "or set mode to PERMISSIVE or DROPMALFORMED"
        )
