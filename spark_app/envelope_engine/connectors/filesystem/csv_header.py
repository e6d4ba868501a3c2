"""Finding a CSV file's header, and telling it from a title and from a row of data."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from envelope_engine.connectors.filesystem.csv_inference import GAPS
from envelope_engine.connectors.filesystem.csv_patterns import SEPARATORS
from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

# A number, a date, a time or a boolean.
VALUE = re.compile(r"[+-]?[0-9][-0-9.,:/ TZ+]*|true|false", re.IGNORECASE)
HEADER_CURE = "set header to false, with skip-rows: 1 if that line is to be left out"


@dataclass(frozen=True)
class Preamble:
    """What stands above a file's header or rows."""

    lines: int = 0
    # If it tells which.
    separator: str | None = None


def folded(names: Sequence[str]) -> list[str]:
    return [re.sub(r"\s+", " ", name.strip()).casefold() for name in names]


def preamble_of(
    path: Location, first_lines: Sequence[str], options: FilesystemInputOptions, declared: Sequence[str]
) -> Preamble:
    # Excel writes it, and reads it.
    hint = re.fullmatch(r'"?sep=(.)"?\1*\r?\n?', first_lines[0] if first_lines else "", re.IGNORECASE)
    found = Preamble(options.skip_rows or int(bool(hint)), hint[1] if hint else None)
    if options.skip_rows is not None or not options.header or len(declared) < 2:
        return found
    known = options.separator or found.separator
    for separator in [known] if known else SEPARATORS:
        rows = [_cells(line, separator, options) for line in first_lines[found.lines :]]
        at = next((n for n, cells in enumerate(rows) if folded(cells) == folded(declared)), 0)
        if any(sum(map(bool, folded(cells))) >= len(declared) for cells in rows[:at]):
            raise RunError(
                f"{path}, line {found.lines + at + 1}: the header is here, below what may be rows or a title; "
                f"to leave those out, set skip-rows to {found.lines + at}"
            )
        if any(rows[:at]):
            return Preamble(found.lines + at, separator)
    return found


def _cells(line: str, separator: str, options: FilesystemInputOptions) -> list[str]:
    if options.comment and line.startswith(options.comment):
        return []
    return next(csv.reader([line], delimiter=separator), []) if len(separator) == 1 else line.split(separator)


def check_against_schema(where: str, names: Sequence[str], declared: Sequence[str], trusts_header: bool) -> None:
    """A schema may rename columns by position, but must not cross them, or take a row of data for their names."""
    own, wanted = ([re.sub(r"[\W_]", "", name) for name in folded(each)] for each in (names, declared))
    places = {name: index for index, name in enumerate(wanted)}
    for index, name in enumerate(own):
        if name and name in places and wanted[index : index + 1] != [name]:
            raise RunError(
                f"{where}: '{names[index]}' is column {index + 1} of the header but {places[name] + 1} of the schema; "
                "list the schema's columns as the file does"
            )
    if not places.keys() & own and (not trusts_header or any(map(VALUE.fullmatch, names))):
        raise RunError(
            f"{where}: this line has none of the schema's names, so it may be data and no header; {HEADER_CURE}"
        )


def is_the_real_header(second: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Whether a file's second row has a name in each column, and the rows below it have values in some."""
    names = folded(second)
    if len(set(names)) < max(2, len(names)) or any(not n or VALUE.fullmatch(n) or n in GAPS for n in names):
        return False
    columns = ([value for value in folded(column) if value] for column in zip(*rest, strict=False))
    return any(values and all(map(VALUE.fullmatch, values)) for values in columns)
