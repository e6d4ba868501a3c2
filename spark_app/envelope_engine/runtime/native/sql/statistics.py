"""Deviations, correlations and percentiles, and the aggregates that pick or collect values."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import Over, aggregating
from envelope_engine.runtime.native.sql.coercion import ZERO, as_key, as_sort_key, sortable, taken_as
from envelope_engine.runtime.native.sql.operators import number
from envelope_engine.runtime.native.sql.rules import Value, arguments, let, name_of, plain_cast, refuse, unless
from envelope_engine.runtime.native.sql.to_text import double_literal
from envelope_engine.runtime.native.types import BOOLEAN, DOUBLE, FLOATS, INTEGERS, NULL, STRING, is_number

MOMENTS = {"STDDEV": "stddev_samp", "STD": "stddev_samp", "VARIANCE": "var_samp"}
MOMENTS |= {name: name for name in ("STDDEV_SAMP", "STDDEV_POP", "VAR_SAMP", "VAR_POP")}
PICKERS = ("FIRST", "FIRST_VALUE", "LAST", "LAST_VALUE", "ANY_VALUE")
# These hide the order of a collected array, which only Spark knows.
ORDER_BLIND = (
    "SORT_ARRAY",
    "ARRAY_SORT",
    "SIZE",
    "CARDINALITY",
    "ARRAY_SIZE",
    "ARRAY_CONTAINS",
    "ARRAY_MIN",
    "ARRAY_MAX",
)
# Below this many values, Spark's sketch with its default accuracy holds them all.
EXACT_SKETCH = 4999
# Below this share of its largest term, rounding decides much of a covariance.
CANCELLED = double_literal(1e-9)


def _finite(value: Value, node: Any) -> str:
    """Where huge values cancel, the order of the rows decides more than the last digits."""
    checked = unless("NOT abs({0}) < 1e150", "a statistic of so large a number", "{0}", DOUBLE)
    double = taken_as(value, DOUBLE, node)
    return let(checked.format, double) if value.type in (*FLOATS, STRING) else double


@aggregating(*MOMENTS)
def _moment(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over(MOMENTS[name_of(node) or ""], _finite(values[0], node), depends_on_order=True), DOUBLE)


@aggregating("COVAR_POP", "COVAR_SAMP", "CORR", forms=["{name}({0}, {1})"], takes=(2, 2))
def _of_pairs(values: Sequence[Value], over: Over, node: Any) -> Value:
    numbers = [_finite(value, node) for value in values]
    pair = ", ".join(numbers)
    found, covariance = (
        f"({over(name, pair, depends_on_order=True)} + {ZERO})" for name in (name_of(node) or "", "COVAR_POP")
    )
    is_pair = " AND ".join(f"{each} IS NOT NULL" for each in numbers)
    ends = [[over(end, each, only_if=is_pair) for end in ("min", "max")] for each in numbers]
    largest = " * ".join(f"greatest(-{least}, {most})" for least, most in ends)
    both_vary = " AND ".join(f"{least} < {most}" for least, most in ends)
    is_noise = f"({covariance} <> 0 OR {both_vary}) AND abs({covariance}) < {largest} * {CANCELLED}"
    found = unless(is_noise, "a covariance whose terms cancel", found, DOUBLE)
    if name_of(node) != "CORR":
        return Value(found, DOUBLE)
    checked = unless(f"{found} IS NULL OR isnan({found})", "the correlation of a constant", found, DOUBLE)
    return Value(f"CASE WHEN {over('regr_count', pair)} > 1 THEN {checked} END", DOUBLE)


def _in_order(value: Value, over: Over) -> str:
    """Without nulls, or null if that leaves none. Spark's order of 0.0 and -0.0 follows that of the rows."""
    found = f"list_sort({over('list', value.sql, only_if=f'{value.sql} IS NOT NULL')})"
    if value.type not in FLOATS:
        return found
    has_both = " <> ".join(over(end, f"signbit({value.sql})", only_if=f"{value.sql} = 0") for end in ("min", "max"))
    return unless(has_both, "a percentile of both zeros", found, T.ArrayType(value.type))


def doubles_in_order(value: Value, over: Over, node: Any) -> str:
    return _in_order(Value(taken_as(value, DOUBLE, node), DOUBLE), over) if is_number(value.type) else refuse(node)


def fraction_of(given: Value, node: Any) -> str:
    is_fraction = given.literal and is_number(given.type) and 0 <= float(given.literal) <= 1
    return double_literal(float(given.literal or 0)) if is_fraction else refuse(node)


@aggregating("MEDIAN")
def _median(values: Sequence[Value], over: Over, node: Any) -> Value:
    return percentile([*values, Value("", DOUBLE, "0.5")], over, node)


@aggregating("PERCENTILE", forms=["PERCENTILE({0}, {0|0.25|0.5|0.9|1|ARRAY(0.25, 0.5)|ARRAY(1, 0.1)})"], takes=(2, 2))
def _percentiles(values: Sequence[Value], over: Over, node: Any) -> Value:
    if name_of(listed := node.expressions[1]) != "ARRAY" and type(listed) is not exp.Array:
        return percentile(values, over, node)
    fractions = (
        number(each.name, node) if type(each) is exp.Literal and each.is_number else refuse(node)
        for each in arguments(listed, 1, 100)
    )
    found = ", ".join(_interpolated(fraction_of(each, node)) for each in fractions)
    listing = f"CASE WHEN {{0}} IS NOT NULL THEN [{found}] END"
    return Value(let(listing.format, doubles_in_order(values[0], over, node)), T.ArrayType(DOUBLE))


def percentile(values: Sequence[Value], over: Over, node: Any) -> Value:
    in_order = doubles_in_order(values[0], over, node)
    return Value(let(_interpolated(fraction_of(values[1], node)).format, in_order), DOUBLE)


def _interpolated(fraction: str) -> str:
    """With {0} for the sorted values."""
    at = f"((len({{0}}) - 1) * {fraction})"
    low, high = (f"{{0}}[CAST({end}({at}) AS BIGINT) + 1]" for end in ("floor", "ceil"))
    mixed = f"(ceil({at}) - {at}) * {low} + ({at} - floor({at})) * {high}"
    return f"CASE WHEN {low} = {high} THEN {low} ELSE {mixed} END"


@aggregating("PERCENTILE_APPROX", "APPROX_PERCENTILE", forms=["{name}({0}, {0.1|0.5|0.75})"], takes=(2, 2))
def _approximate(values: Sequence[Value], over: Over, node: Any) -> Value:
    kind, fraction = values[0].type, fraction_of(values[1], node)
    if kind not in (*INTEGERS[:3], *FLOATS) or not 0.001 <= float(values[1].literal or 0) <= 0.999:
        refuse(node)
    picked = f"{{0}}[CAST(ceil(len({{0}}) * {fraction}) AS BIGINT)]"
    checked = unless(f"len({{0}}) > {EXACT_SKETCH}", "an approximate percentile of so many values", picked, kind)
    if kind in FLOATS:  # Where Spark's sketch puts a NaN depends on the order of the rows.
        checked = unless("isnan({0}[-1])", "an approximate percentile with NaN", checked, kind)
    return Value(let(checked.format, _in_order(values[0], over)), kind)


def ignores_nulls(call: Any) -> bool:
    """By its second argument or by IGNORE NULLS."""
    flag = call.expressions[1:]
    if flag and (type(flag[0]) is not exp.Boolean or type(call.parent) is exp.IgnoreNulls):
        refuse(call)
    return type(call.parent) is exp.IgnoreNulls or bool(flag and flag[0].this)


@aggregating(*PICKERS, forms=["{name}({k|k + 1}){| IGNORE NULLS}", "{name}(k, TRUE)"], takes=(1, 2))
def _any_one(values: Sequence[Value], over: Over, node: Any) -> Value:
    """Only where all are the same."""
    value = sortable(values[0], node)
    differs = f"{over('min', value.sql)} <> {over('max', value.sql)}"
    if not ignores_nulls(node):
        differs += f" OR {over('count', value.sql)} NOT IN (0, {over('count', '*')})"
    return Value(unless(differs, "the first of values that differ", over("min", value.sql), value.type), value.type)


@aggregating("MAX_BY", "MIN_BY", forms=["{name}({0}, id)", "{name}({0}, {1})"], takes=(2, 2))
def _by_the_extreme(values: Sequence[Value], over: Over, node: Any) -> Value:
    """The least and the greatest of the values that tie must be the same."""
    value, key = sortable(values[0], node), as_sort_key(values[1], node).sql
    rank = f"{key} {'DESC' if name_of(node) == 'MAX_BY' else 'ASC'}"
    least, most = (
        over("first", f"{value.sql} ORDER BY {rank}, {value.sql} {way}", only_if=f"{key} IS NOT NULL")
        for way in ("ASC NULLS FIRST", "DESC NULLS LAST")
    )
    return Value(unless(f"{least} IS DISTINCT FROM {most}", "an extreme that ties", least, value.type), value.type)


@aggregating("MODE", forms=["MODE({0})", "MODE(IF(id % 9 = 0, NULL, {0}))", "MODE({k|k + 1|IF(id = 1, 0, k)})"])
def _commonest(values: Sequence[Value], over: Over, node: Any) -> Value:
    value = refuse(node) if values[0].type in (*FLOATS, NULL) else sortable(values[0], node)
    counts = "map_values({0})"
    first, from_the_end = (f"list_position({each}, list_max({counts}))" for each in (counts, f"list_reverse({counts})"))
    ties = f"{first} + {from_the_end} <> len({counts}) + 1"
    checked = unless(ties, "a mode that ties", f"map_keys({{0}})[{first}]", value.type)
    return plain_cast(let(checked.format, over("histogram", value.sql)), value.type)


@aggregating("BOOL_AND", "EVERY", "BOOL_OR", "ANY", "SOME")
def _logical(values: Sequence[Value], over: Over, node: Any) -> Value:
    function = "bool_and" if name_of(node) in ("BOOL_AND", "EVERY") else "bool_or"
    return Value(over(function, values[0].sql), BOOLEAN) if values[0].type == BOOLEAN else refuse(node)


def collected(value: Value, over: Over, is_distinct: bool = False) -> Value:
    found = over("list", "DISTINCT " * is_distinct + value.sql, only_if=f"{value.sql} IS NOT NULL")
    return Value(f"coalesce({found}, [])", T.ArrayType(value.type))


@aggregating("COLLECT_LIST", "ARRAY_AGG", "COLLECT_SET", forms=["{SORT_ARRAY|SIZE}({name}({0}))"])
def _collect(values: Sequence[Value], over: Over, node: Any) -> Value:
    whole = node.parent if type(node.parent) in (exp.Filter, exp.Window) else node
    is_set = name_of(node) == "COLLECT_SET"
    is_in_order = type(whole) is exp.Window and whole.args.get("order") and not is_set
    if not (is_in_order or (name_of(whole.parent) in ORDER_BLIND and whole.parent.expressions[0] is whole)):
        refuse(node)
    if is_set and values[0].type in FLOATS:
        refuse(node)
    return collected(as_key(values[0], node) if is_set else values[0], over, is_set)
