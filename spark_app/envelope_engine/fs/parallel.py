"""Many small requests at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
REQUESTS_AT_ONCE = 16


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work that mostly waits for a server. The results are in the items' order."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))
