"""What Spark calls a column that has no alias."""

import re
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.casts import type_named
from envelope_engine.runtime.native.sql.rules import name_of

# Starts the name of a column that only Spark could name. No result may have one.
UNNAMED = "\ue000"
# The functions that Spark writes as they were called, in lower case.
AS_CALLED = frozenset(
    """abs add_months array avg coalesce concat concat_ws count count_if date_add date_format date_sub date_trunc
    datediff day dayofmonth dayofweek greatest grouping hour ifnull initcap last_day least length lower ltrim max md5
    mean min minute month nullif nvl quarter rtrim second size
    stddev stddev_pop stddev_samp sum to_date trim upper var_pop var_samp variance weekofyear year""".split()  # noqa: SIM905
)
# Spark also writes the arguments that were left out: all of a function's, and the last one's default.
DEFAULTS = {"round": (2, "0"), "substr": (3, "2147483647"), "substring": (3, "2147483647")}
OPERATORS = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.And: "AND",
    exp.Or: "OR",
    exp.EQ: "=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}


class _OnlySparkKnows(Exception):
    pass


def output_name(item: Any) -> str:
    if type(item) is exp.Alias:
        return str(item.alias)
    item = item.unnest() if type(item) is exp.Paren else item
    if type(item) is exp.Column or (type(item) is exp.Dot and not item.find(exp.Bracket, exp.Anonymous)):
        return str(item.name)
    inner = item.this.unnest() if isinstance(item, exp.Cast) else None
    if type(inner) is exp.Column and not inner.table:
        return str(inner.name)
    try:
        return _written(item)
    except _OnlySparkKnows:
        return UNNAMED + str(item.sql(dialect="spark"))


def is_of_a_table(column: exp.Column) -> bool:
    """Spark leaves a table's name out, but not a struct's. The rule for columns notes which it was."""
    return not column.table or bool(column.meta.get("is_whole"))


def _written(node: Any) -> str:
    kind = type(node)
    if kind is exp.Column and is_of_a_table(node):
        return str(node.name)
    if kind is exp.Literal and (node.is_string or re.fullmatch(r"(0|[1-9][0-9]*)(\.[0-9]{1,6})?", node.name)):
        return str(node.name)
    if kind in (exp.Null, exp.Boolean):
        return "NULL" if kind is exp.Null else str(node.this).lower()
    if kind is exp.Paren:
        return _written(node.this)
    # Spark rounds a fraction that an integer is compared with.
    if isinstance(node, exp.Predicate) and any(
        each.is_number and not each.is_int for each in node.find_all(exp.Literal)
    ):
        raise _OnlySparkKnows
    if kind in OPERATORS and not node.meta.get("is_a_call"):
        return f"({_written(node.this)} {OPERATORS[kind]} {_written(node.expression)})"
    return _of_another_form(node)


def _of_another_form(node: Any) -> str:
    kind = type(node)
    if kind is exp.NEQ:
        return f"(NOT ({_written(node.this)} = {_written(node.expression)}))"
    if kind is exp.DPipe:
        return f"concat({_written(node.this)}, {_written(node.expression)})"
    if kind is exp.Is and type(node.expression) is exp.Null and not node.args.get("negate"):
        return f"({_written(node.this)} IS NULL)"
    if kind is exp.Neg and type(node.this) is exp.Column:
        return f"(- {_written(node.this)})"
    if kind is exp.TryCast and not node.to.args.get("nested"):
        cast = "TRY_CAST" if node.args.get("safe") else "CAST"
        return f"{cast}({_written(node.this)} AS {type_named(node.to).simpleString().upper()})"
    if kind is exp.Case and not node.this:
        whens = (f"WHEN {_written(each.this)} THEN {_written(each.args['true'])} " for each in node.args["ifs"])
        default = f"ELSE {_written(node.args['default'])} " if node.args.get("default") else ""
        return f"CASE {''.join(whens)}{default}END"
    return _call(node)


def _call(node: Any) -> str:
    name = (name_of(node) or "").lower()
    has_a_unit = name in ("date_add", "datediff") and node.expressions[2:]
    if has_a_unit or (name not in AS_CALLED and name not in DEFAULTS):
        raise _OnlySparkKnows
    given, distinct = node.expressions, ""
    if given and type(given[0]) is exp.Distinct:
        given, distinct = given[0].expressions, "DISTINCT "
    texts = ["1" if name == "count" and type(each) is exp.Star else _written(each) for each in given]
    count, default = DEFAULTS.get(name, (0, ""))
    return f"{name}({distinct}{', '.join(texts + [default] * (len(texts) < count))})"
