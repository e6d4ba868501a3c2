"""The SQL that the native runtime may run. What has no rule here is left to Spark.

A query is resolved and typed by Spark's rules, and written out again with generated names and explicit casts. So
DuckDB's own name resolution and type coercion never decide a result. The new text may fail where Spark would not, since
Spark then takes over. It may never give another result.
"""

from collections.abc import Mapping

from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import (
    dates,
    engine_only,
    letter_case,
    numbers,
    parsing,
    regex,
    strings,
    windows,
)
from envelope_engine.runtime.native.sql.queries import query
from envelope_engine.runtime.native.sql.scopes import UNNAMED
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.types import check_schema

# Importing a module registers its rules.
__all__ = ["dates", "engine_only", "letter_case", "numbers", "regex", "rewrite", "strings", "translate", "windows"]


def translate(tree: exp.Expr, tables: Mapping[str, Relation]) -> Relation:
    """The one way to DuckDB, for a user's query and for a component's DataFrame call alike."""
    try:
        return query(tree, tables)
    except RecursionError:
        raise NeedsSpark("deeply nested SQL") from None


def rewrite(text: str, tables: Mapping[str, Relation]) -> Relation:
    tree = parsing.parse(text)
    rewritten = translate(tree, tables)
    parsing.check_spelling(text, tree)
    for name in rewritten.schema.names:
        if name.startswith(UNNAMED):
            raise NeedsSpark(f"the column {name.removeprefix(UNNAMED)}, which has no alias")
    check_schema(rewritten.schema)
    return rewritten
