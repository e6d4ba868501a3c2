"""The `passthrough` deriver."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import PassthroughOptions


class PassthroughDeriver(Deriver[PassthroughOptions]):
    def derive(self, context: Context) -> DataFrame:
        if not context.dependencies:
            raise RunError("none of its dependencies has rows, as happens after a loop over nothing")
        (first_name, first), *others = context.dependencies.items()
        for name, rows in others:
            if sorted(_columns(rows)) != sorted(_columns(first)):
                raise RunError(
                    f"the steps '{first_name}' and '{name}' have different columns: "
                    f"{first.schema.simpleString()} and {rows.schema.simpleString()}"
                )
        return _union(list(context.dependencies.values()))


def _columns(rows: DataFrame) -> list[tuple[str, str]]:
    return [(name.lower(), kind) for name, kind in rows.dtypes]


def _union(parts: Sequence[DataFrame]) -> DataFrame:
    """By halves: Spark analyses each union anew, so a chain over a long loop would take quadratic time."""
    middle = len(parts) // 2
    return _union(parts[:middle]).unionByName(_union(parts[middle:])) if middle else parts[0]
