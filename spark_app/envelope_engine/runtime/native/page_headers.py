"""Walking the pages of a Parquet column chunk. No library shows their headers, which are Thrift's compact structs."""

from collections.abc import Callable
from typing import Any

TRUE, FALSE, I16, I32, I64, BINARY, STRUCT = 1, 2, 4, 5, 6, 8, 12
# A header's fields. Those of a data page, in either version, start with its number of values.
STORED_BYTES, DATA_PAGE, DATA_PAGE_V2, VALUES = 3, 5, 8, 1
USUAL_HEADER_BYTES, MOST_HEADER_BYTES = 256, 1 << 24


def pages_add_up(read: Callable[[int, int], bytes], start: int, size: int, values: int) -> bool:
    """Whether the pages lie within the chunk, and hold its number of values. `read` takes a size and an offset."""
    at, end = start, start + size
    while at < end and values > 0:
        try:
            try:
                header, length = _struct(read(USUAL_HEADER_BYTES, at), 0)
            except IndexError:
                header, length = _struct(read(min(end - at, MOST_HEADER_BYTES), at), 0)
            data = header.get(DATA_PAGE) or header.get(DATA_PAGE_V2)
            values -= data[VALUES] if data else 0
            at += length + header[STORED_BYTES]
        except (LookupError, TypeError, RecursionError):
            return False
        if header[STORED_BYTES] < 0:
            return False
    return values == 0 and at <= end


def _struct(data: bytes, at: int) -> tuple[dict[int, Any], int]:
    """A Thrift struct's numbers and structs by field, and its end. Raises LookupError for what no header holds."""
    fields: dict[int, Any] = {}
    field = 0
    while mark := data[at]:
        at, field, kind = at + 1, field + (mark >> 4), mark & 15
        if kind == STRUCT:
            fields[field], at = _struct(data, at)
        elif kind in (I32, I64, BINARY, I16):
            number = shift = 0
            while (byte := data[at]) > 127:
                number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
            number, at = number | byte << shift, at + 1
            if kind == BINARY:
                at += number
            else:
                fields[field] = (number >> 1) ^ -(number & 1)
        elif kind not in (TRUE, FALSE):
            raise KeyError(kind)
    return fields, at + 1
