"""Which partitions an overwrite replaces."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import some_of
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.outputs import Partitioning


def replaces_touched(context: Context, options: Partitioning, by_default: bool = False) -> bool:
    if options.overwrites:
        return options.overwrites == "touched"
    return by_default or context.session.files.overwrites_dynamically


def in_same_partitions(stored: DataFrame, rows: DataFrame, values: Sequence[Column], is_in: bool) -> DataFrame:
    touched = rows.select(*(value.alias(f"\ue000{n}") for n, value in enumerate(values)))
    same = [value.eqNullSafe(column(name)) for value, name in zip(values, touched.columns, strict=True)]
    return stored.join(touched.distinct(), same, "left_semi" if is_in else "left_anti")


def may_drop_partitions(context: Context, options: Partitioning) -> bool:
    return options.overwrites == "all" or (options.overwrites is None and context.run.is_from_old_tool)


def what_it_replaces(touched: bool) -> str:
    return ", replacing only the partitions that it wrote" if touched else ", replacing all its partitions"


def check_partitioning(options: Partitioning, actual: Sequence[str]) -> None:
    if [name.lower() for name in options.partition_by] != [name.lower() for name in actual]:
        raise RunError(f"partition.by differs from the table, which is partitioned by {', '.join(actual) or 'nothing'}")


def refuse_dropping(partitions: list[str]) -> None:
    if partitions:
        raise RunError(
            f"the overwrite would drop the partition {some_of(partitions)}, for which the step has no rows; set "
            "overwrite.partitions to 'touched' to keep the other partitions, or to 'all' to drop them"
        )
