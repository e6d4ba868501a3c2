"""Sums of doubles that one query computes twice, as in `HAVING SUM(x) = (SELECT MAX(total) FROM ...)`.

Threads deal the rows out differently each time, so the two would differ in their last digits. One thread does not.
"""

import re
import zlib


def order_mark(aggregate: str) -> str:
    """A comment, the same for the same aggregate of the same columns."""
    return f" /* depends on order: {zlib.crc32(re.sub(r't[0-9]+[.]', '', aggregate).encode())} */"


def needs_one_thread(query: str) -> bool:
    marks = re.findall(r"/\* depends on order: [0-9]+", query)
    return len(set(marks)) < len(marks)
