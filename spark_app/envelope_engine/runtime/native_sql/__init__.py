"""The SQL that the native runtime may run. What has no rule here is left to Spark.

A query is resolved and typed by Spark's rules, and written out again with generated names and explicit casts. So Sail's
own name resolution and type coercion never decide a result. The new text may fail where Spark would not, since Spark
then takes over. It may never give another result.
"""

from collections.abc import Mapping

from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_sql import aggregates, dates, numbers, operators, parsing, strings, windows
from envelope_engine.runtime.native_sql.queries import Queries
from envelope_engine.runtime.native_sql.scopes import UNNAMED, SortKey, Table
from envelope_engine.runtime.native_types import check_schema

# Importing a module registers its rules.
__all__ = ["SortKey", "Table", "aggregates", "dates", "numbers", "operators", "rewrite", "strings", "windows"]


def rewrite(query: str, tables: Mapping[str, Table]) -> Table:
    try:
        tree = parsing.parse(query)
        rewritten = Queries().query(tree, tables)
        parsing.check_spelling(query, tree)
    except RecursionError:
        raise NeedsSpark("deeply nested SQL") from None
    for name in rewritten.schema.names:
        if name.startswith(UNNAMED):
            raise NeedsSpark(f"the column {name.removeprefix(UNNAMED)}, which has no alias")
    check_schema(rewritten.schema)
    return rewritten
