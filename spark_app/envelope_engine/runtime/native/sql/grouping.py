"""What a GROUP BY asks for: its keys, and the sets of them by which it groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, product
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import is_aggregate
from envelope_engine.runtime.native.sql.rules import only, own_nodes, refuse
from envelope_engine.runtime.native.sql.scopes import Scope, is_star

MAX_SETS = 256
ANALYTICS = (exp.Rollup, exp.Cube, exp.GroupingSets)
KeySets = list[list[Any]]


@dataclass(frozen=True)
class Grouping:
    keys: Sequence[Any] = ()
    # None for a plain GROUP BY.
    sets: KeySets | None = None


def position_of(key: Any, count: int) -> int | None:
    """From 0, if the key is a number that stands for an output."""
    if type(key) is exp.Literal and key.is_int:
        return int(key.this) - 1 if 1 <= int(key.this) <= count else refuse(key.parent)
    return None if key.find(exp.Column, exp.Star) else refuse(key.parent)


def grouping_of(node: exp.Select, scope: Scope) -> Grouping:
    if not (group := node.args.get("group")):
        return Grouping()
    only(group, "expressions", "rollup", "cube", "all")
    items, given = node.expressions, group.expressions
    if group.args.get("all"):
        if given or any(map(is_star, items)) or scope.find(exp.column("all")) or any(i.find(exp.Window) for i in items):
            refuse(group)
        return Grouping([item.unalias() for item in items if not any(map(is_aggregate, own_nodes(item)))])

    def expression(key: Any) -> Any:
        """A number, or a name that no input column has, stands for an output."""
        if (position := position_of(key, len(items))) is not None:
            return refuse(group) if any(map(is_star, items)) else items[position].unalias()
        if type(key) is not exp.Column or key.table or scope.find(key):
            return key
        named = [item.this for item in items if type(item) is exp.Alias and item.alias.lower() == key.name.lower()]
        return named[0] if len(named) == 1 else refuse(key)

    suffixes = [*(group.args.get("rollup") or ()), *(group.args.get("cube") or ())]
    if not (suffixes or any(isinstance(each, ANALYTICS) for each in given)):
        return Grouping([expression(key) for key in given])
    if suffixes[1:] or (suffixes and suffixes[0].expressions):
        refuse(group)
    factors = (
        [_sets(suffixes[0], given, expression)] if suffixes else [_sets(e, e.expressions, expression) for e in given]
    )
    sets: KeySets = [[]]
    for factor in factors:
        sets = (
            [one + other for one in sets for other in factor] if len(sets) * len(factor) <= MAX_SETS else refuse(group)
        )
    return Grouping(list(chain(*sets)), sets)


def _sets(node: Any, parts: Sequence[Any], expression: Callable[[Any], Any]) -> KeySets:
    def keys_in(part: Any) -> list[Any]:
        return list(map(expression, part.expressions if type(part) is exp.Tuple else [part]))

    if not isinstance(node, ANALYTICS):
        return [[expression(node)]]
    listed = list(map(keys_in, parts))
    if type(node) is exp.Rollup:
        return [list(chain(*listed[:size])) for size in range(len(listed), -1, -1)]
    if type(node) is exp.Cube:
        choices = product((True, False), repeat=len(listed)) if 2 ** len(listed) <= MAX_SETS else refuse(node)
        return [list(chain(*compress(listed, chosen))) for chosen in choices]
    return listed
