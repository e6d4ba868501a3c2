"""The allow-list of expressions. A rule states Spark's result type, and writes a form that gives Spark's result."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NoReturn

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.types import BOOLEAN, INT, STRING, is_nested, sql_name

if TYPE_CHECKING:
    from envelope_engine.runtime.native.sql.groups import Groups
    from envelope_engine.runtime.native.sql.subqueries import Subqueries

# A few rules repeat an operand, so nesting can multiply the text.
MAX_TEXT = 1_000_000
CAUSE_MARK = "\ue003"
# Comments in a query's text: it gives other values each time that it is computed, or in each attempt at a run.
VARIES, READS_THE_CLOCK = "/* varies */", "/* reads the clock */"
# A column, a lambda's parameter or a constant: nothing is gained by computing it only once.
SIMPLE = re.compile(r"[\w.]+|'[^']*'|CAST\('[^']*' AS \w+(?:\([0-9,]+\))?\)")


@dataclass(frozen=True)
class Value:
    """DuckDB gives `sql` exactly this type."""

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


def text_literal(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise NeedsSpark("text that is not Unicode")
    written = "'" + text.replace("'", "''") + "'"
    return "(" + written.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else written


def plain_cast(sql: str, to: T.DataType) -> Value:
    return Value(f"CAST({sql} AS {sql_name(to)})", to)


def failure(cause: str, kind: T.DataType) -> str:
    """Fails the attempt with the text that the SQL `cause` gives.

    It is a cast that cannot succeed. DuckDB's own `error` may not stand in a window's keys, and holds filters back.
    """
    marked = f"'{CAUSE_MARK}' || {cause} || '{CAUSE_MARK}'"
    if is_nested(kind) or isinstance(kind, T.BinaryType):
        return f"CASE WHEN CAST({marked} AS INT) > 0 THEN {plain_cast('NULL', kind).sql} END"
    return plain_cast(plain_cast(marked, INT).sql if kind == STRING else marked, kind).sql


def unproven(what: str, kind: T.DataType) -> str:
    """For a row whose result is not proven to be Spark's."""
    return failure(text_literal(f"{what} needs Spark"), kind)


def unless(is_unproven: str, what: str, sql: str, kind: T.DataType) -> str:
    return f"CASE WHEN {is_unproven} THEN {unproven(what, kind)} ELSE {sql} END"


def let(body: Callable[..., str], *operands: str) -> str:
    """Computes each operand once, however often the body uses it. The body may refer to nothing else."""
    if all(map(SIMPLE.fullmatch, operands)):
        return f"({body(*operands)})"
    names = [f"v{index}" for index in range(len(operands))]
    return f"invoke(lambda {', '.join(names)}: {body(*names)}, {', '.join(operands)})"


def reordered(sql: str, first: str, second: str) -> str:
    """For `sql` that has {1} before {0}. After a null DuckDB may skip the rest, and with it a failure of Spark's."""
    return sql.format(first, second) if SIMPLE.fullmatch(first) else let(sql.format, first, second)


@dataclass(frozen=True)
class Expressions:
    """Rewrites the expressions of one clause."""

    resolve: Callable[[exp.Column], Value]
    subqueries: "Subqueries | None" = None
    # Where rows are aggregated, a column may stand only within a key or an aggregate.
    groups: "Groups | None" = None
    may_window: bool = False
    # Finds an earlier output of the same SELECT list.
    earlier: Callable[[exp.Column], Value | None] = lambda _: None
    # A hash of all that a query shows of a row, if rows that are equal in that may take any order in its window.
    row_content: Callable[[], str] = str
    # Of the lambdas around the expression.
    parameters: Mapping[str, Value] = field(default_factory=dict)

    def __call__(self, node: Any) -> Value:
        if self.groups and (key := self.groups.key_written_as(node)):
            return key
        found = RULES.get(name_of(node) or type(node)) or refuse(node)
        only(node, *found.parts)
        value = found.rewrite(self, node)
        if len(value.sql) > MAX_TEXT:
            raise NeedsSpark("a very long SQL expression")
        return value

    def without_windows(self) -> "Expressions":
        return replace(self, may_window=False, earlier=lambda _: None)

    def typed(self, node: Any, *allowed: T.DataType) -> Value:
        value = self(node)
        return value if value.type in allowed else refuse(node.parent or node)

    def condition(self, node: Any) -> str:
        return self.typed(node, BOOLEAN).sql

    def text(self, node: Any) -> str:
        """Of a string literal."""
        literal = self.typed(node, STRING).literal
        return refuse(node.parent or node) if literal is None else literal

    def constant(self, node: Any, least: int, most: int) -> int:
        text = self.typed(node, INT).literal
        return int(text) if text and least <= int(text) <= most else refuse(node.parent or node)


def own_nodes(node: Any) -> Iterator[Any]:
    """Without those of its subqueries."""
    yield from node.walk(prune=lambda each: isinstance(each, exp.Query))


def name_of(node: Any) -> str | None:
    """The name of the function that the node calls, if it is a call."""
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
