"""The SQL that the native runtime may run. What has no rule here is left to Spark.

A query is resolved and typed by Spark's rules, and written out again with generated names and explicit casts. So
DuckDB's own name resolution and type coercion never decide a result. The new text may fail where Spark would not, since
Spark then takes over. It may never give another result.
"""

from collections.abc import Mapping
from importlib import import_module

from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import parsing
from envelope_engine.runtime.native.sql.names import UNNAMED
from envelope_engine.runtime.native.sql.queries import query
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.types import check_types

# Importing a module registers its rules.
for module in (
    *("operators", "numbers", "number_functions", "logarithms", "strings", "letter_case", "regex", "urls_and_formats"),
    *("dates", "epochs_and_zones", "time_patterns", "arrays", "lambdas", "structs_and_maps", "hashes"),
    *("json_paths", "json_reading", "json_writing", "statistics", "within_group", "windows", "engine_only"),
):
    import_module(f"{__name__}.{module}")


def translate(tree: exp.Expr, tables: Mapping[str, Relation]) -> Relation:
    """The one way to DuckDB, for a user's query and for a component's DataFrame call alike."""
    try:
        return query(tree, tables)
    except RecursionError:
        raise NeedsSpark("deeply nested SQL") from None


def rewrite(text: str, tables: Mapping[str, Relation]) -> Relation:
    rewritten = translate(parsing.parse(text), tables)
    for name in rewritten.schema.names:
        if name.startswith(UNNAMED):
            raise NeedsSpark(f"the column {name.removeprefix(UNNAMED)}, which has no alias")
    check_types(rewritten.schema)
    return rewritten
