"""PySpark's `functions` and `Window` for components, which are written once for both runtimes.

PySpark's own need a JVM, or else a variable in the process's environment and the slow imports of Spark Connect.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyspark.sql
import pyspark.sql.functions

from envelope_engine.core.errors import NeedsSpark

__all__ = ["F", "Window", "built_by", "with_short_cut"]
Functions = Mapping[str, Callable[..., Any]]
# Steps run on many threads, and a process has one run at a time.
_native: list[Functions] = []


@contextmanager
def built_by(functions: Functions) -> Iterator[None]:
    _native.append(functions)
    try:
        yield
    finally:
        _native.pop()


def with_short_cut(value: pyspark.sql.Column, function: str, *arguments: object) -> pyspark.sql.Column:
    """The native runtime first tries a function of its own, which gives the value sooner, or else null."""
    return F.coalesce(_native[-1][function](*arguments), value) if _native else value


class _Switch:
    def __init__(self, sparks: object) -> None:
        self._sparks = sparks

    def __getattr__(self, name: str) -> Any:
        sparks = getattr(self._sparks, name)

        def build(*arguments: Any, **options: Any) -> Any:
            """Looks the runtime up at each call, since modules keep these functions in their tables."""
            if _native and name not in _native[-1]:
                raise NeedsSpark(f"the function {name}")
            return (_native[-1][name] if _native else sparks)(*arguments, **options)

        setattr(self, name, build if callable(sparks) else sparks)
        return getattr(self, name)


if TYPE_CHECKING:
    from pyspark.sql import Window
    from pyspark.sql import functions as F
else:
    F, Window = _Switch(pyspark.sql.functions), _Switch(pyspark.sql.Window)
