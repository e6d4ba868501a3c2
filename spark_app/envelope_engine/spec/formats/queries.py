"""Parsing users' SQL."""

import logging
from itertools import pairwise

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
    return tables_in(tree) if (tree := parse(query)) else set()


def tables_in(tree: exp.Expr) -> set[str]:
    made = _made_by(tree)
    read = (table for table in tree.find_all(exp.Table) if table is not made)
    return {table.name.lower() for table in read if not (table.db or _is_own(table))} - {""}


def has_qualified_table(tree: exp.Expr) -> bool:
    return any(table.db for table in tree.find_all(exp.Table))


def temporary_view_of(tree: exp.Expr) -> str | None:
    """The name, in lower case, that a command gives to rows for the rest of the run."""
    is_view = isinstance(tree, exp.Create) and tree.kind == "VIEW" and not tree.find(exp.GlobalProperty)
    is_temporary = tree.expression if isinstance(tree, exp.Cache) else is_view and tree.find(exp.TemporaryProperty)
    return made.name.lower() if is_temporary and (made := _made_by(tree)) else None


def _made_by(tree: exp.Expr) -> exp.Table | None:
    return tree.this.find(exp.Table) if isinstance(tree, exp.Create | exp.Cache) and tree.this else None


def _is_own(table: exp.Table) -> bool:
    """Whether a WITH defines it. In `WITH orders AS (SELECT * FROM orders)`, the inner name is not that one."""
    node: exp.Expr = table
    while parent := node.parent:
        clause = parent if isinstance(parent, exp.With) else parent.args.get("with_")
        if clause and clause is not node:
            is_within = clause is parent and not clause.args.get("recursive")
            earlier = clause.expressions[: node.index] if is_within else clause.expressions
            if table.name.lower() in (each.alias.lower() for each in earlier):
                return True
        node = parent
    return False


def unparsed_line(query: str) -> int | None:
    """Where sqlglot gives up, if it does."""
    try:
        sqlglot.parse(query, read="spark")
    except Exception as error:  # As in `parse`.
        return int((getattr(error, "errors", None) or [{}])[0].get("line") or 1)
    return None


def only_reads(query: str) -> bool:
    """Spark runs a command such as INSERT or DROP as soon as it is given one."""
    try:
        words = [token.token_type.name for token in sqlglot.tokenize(query, read="spark")]
    except sqlglot.errors.TokenError:
        return False
    changes = {("INSERT", "INTO"), ("INSERT", "OVERWRITE"), ("MERGE", "INTO"), ("DELETE", "FROM")}
    is_update = "UPDATE" in words and "SET" in words
    starts_as_query = words[:1] in (["SELECT"], ["WITH"], ["VALUES"], ["FROM"], ["TABLE"], ["L_PAREN"])
    return starts_as_query and changes.isdisjoint(pairwise(words)) and not is_update


def parse_condition(text: str) -> exp.Expr:
    """A condition on one row. Raises ValueError with the cause."""
    try:
        [tree] = sqlglot.parse(text, read="spark")
    except Exception:  # As in `parse`.
        tree = None
    if not isinstance(tree, exp.Condition):
        raise ValueError("expected one SQL condition, such as day = '2026-03-01'")
    if tree.find(exp.Query, exp.Window, exp.AggFunc, exp.Rand):
        raise ValueError("the condition may look only at the row itself; compute the rest in a sql step")
    if not columns_in(tree):
        raise ValueError("the condition names no column")
    return tree


def columns_in(condition: exp.Expr) -> list[str]:
    """Of a nested field, the column that holds it."""
    return list(dict.fromkeys(path[0] for path in paths_in(condition)))


def paths_in(condition: exp.Expr) -> list[list[str]]:
    return [[part.name for part in column.parts] for column in condition.find_all(exp.Column, bfs=False)]
