"""The allow-list of expressions. A rule states Spark's result type, and writes a form that gives Spark's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_types import BOOLEAN, INT

# Rules repeat their operands, so nesting can multiply the text.
MAX_TEXT = 100_000


@dataclass(frozen=True)
class Value:
    sql: str
    type: T.DataType
    # The text of a string or number literal.
    literal: str | None = None


def refuse(node: Any) -> NoReturn:
    raise NeedsSpark(f"the SQL {node.sql(dialect='spark', comments=False)}")


def only(node: Any, *parts: str) -> None:
    """Refuse a node with any part that the caller does not handle."""
    if any(value and name not in parts for name, value in node.args.items()):
        refuse(node)


def unless(is_unproven: str, what: str, sql: str) -> str:
    """Fails on the rows whose result is not proven to be Spark's."""
    return f"CASE WHEN {is_unproven} THEN raise_error('{what} needs Spark') ELSE {sql} END"


class Expressions:
    """Rewrites the expressions of one clause."""

    def __init__(
        self,
        resolve: Callable[[exp.Column], Value],
        subquery: Callable[[Any], Value] = refuse,
        may_aggregate: bool = False,
        may_window: bool = False,
    ) -> None:
        self.resolve, self.subquery, self.may_aggregate, self.may_window = resolve, subquery, may_aggregate, may_window
        self.aggregates = self.windows = False

    def __call__(self, node: Any) -> Value:
        found = RULES.get(name_of(node) or type(node)) or refuse(node)
        only(node, *found.parts)
        value = found.rewrite(self, node)
        if len(value.sql) > MAX_TEXT:
            raise NeedsSpark("a very long SQL expression")
        return value

    def typed(self, node: Any, *allowed: T.DataType) -> Value:
        value = self(node)
        return value if value.type in allowed else refuse(node.parent or node)

    def condition(self, node: Any) -> str:
        return self.typed(node, BOOLEAN).sql

    def constant(self, node: Any, least: int, most: int) -> int:
        text = self.typed(node, INT).literal
        return int(text) if text and least <= int(text) <= most else refuse(node.parent)


def name_of(node: Any) -> str | None:
    """That of the function which it calls."""
    return node.this.upper() if type(node) is exp.Anonymous and isinstance(node.this, str) else None


def arguments(node: Any, least: int, most: int | None = None) -> Sequence[Any]:
    found: Sequence[Any] = node.expressions
    return found if least <= len(found) <= (most or least) else refuse(node)


Rewrite = Callable[[Expressions, Any], Value]


@dataclass(frozen=True)
class Rule:
    rewrite: Rewrite
    parts: Sequence[str]
    # How it is written, for the differential test. {0} is any expression, {a|b} a choice, {name} the function's name.
    forms: Sequence[str]


# By a node's type, or by a function's name.
RULES: dict[type | str, Rule] = {}


def rule(*keys: type | str, forms: Sequence[str], parts: str = "this expression") -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        for key in keys:
            own = [form.replace("{name}", str(key)) for form in forms]
            RULES[key] = Rule(rewrite, ("this", "expressions") if isinstance(key, str) else parts.split(), own)
        return rewrite

    return register
