"""One thing, such as a connection, for all who ask for it under one key, until the last is done."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)
_guard = threading.Lock()
_live: dict[Hashable, Any] = {}
_users = Counter[Hashable]()


@contextmanager
def shared(key: Hashable, make: Callable[[], T]) -> Iterator[T]:
    with _guard:
        if key not in _live:
            _live[key] = make()
        _users[key] += 1
    try:
        yield _live[key]
    finally:
        with _guard:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                _live.pop(key).close()
