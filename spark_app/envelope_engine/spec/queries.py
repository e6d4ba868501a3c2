"""Parsing users' SQL."""

import logging

import sqlglot
from sqlglot import exp

# sqlglot warns about syntax that it does not know, which is Spark's to judge.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def parse(query: str) -> exp.Expr | None:
    """None where sqlglot cannot parse the query. Spark may still accept it."""
    try:
        return sqlglot.parse_one(query, dialect="spark")
    except Exception:  # Odd syntax also ends in errors that are not sqlglot's own.
        return None


def tables_read(query: str) -> set[str]:
    """Unqualified table names, in lower case."""
    if (tree := parse(query)) is None:
        return set()
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    return {table.name.lower() for table in tree.find_all(exp.Table) if not table.db} - own
