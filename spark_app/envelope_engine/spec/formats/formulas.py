"""The arithmetic of composed metrics. Python parses it; nothing is ever evaluated as Python."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

REFERENCE = re.compile(r"\$([^\s()+\-*/^$]+)")
OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
MAX_OPERATORS = 200


def references_of(formula: str) -> list[str]:
    """Raises ValueError if the formula is malformed."""
    _parse(formula)
    return REFERENCE.findall(formula)


def evaluate(formula: str, values: Mapping[str, float]) -> float:
    """Raises ArithmeticError or ValueError where there is no result."""
    operands = iter(values[name] for name in REFERENCE.findall(formula))

    def value_of(node: Any) -> float:
        if isinstance(node, ast.BinOp):
            return OPERATORS[type(node.op)](value_of(node.left), value_of(node.right))
        if isinstance(node, ast.UnaryOp):
            return OPERATORS[type(node.op)](value_of(node.operand))
        # The walk meets the names in the order in which they were written.
        return next(operands) if isinstance(node, ast.Name) else float(node.value)

    return value_of(_parse(formula))


def _parse(formula: str) -> ast.expr:
    problem = ValueError("a formula holds numbers and $ids, joined by + - * / ^ and brackets")
    plain = REFERENCE.sub(" ", formula)
    if (
        re.search(r"[^\s0-9.eE()+\-*/^]|\*\*|(?<![0-9.])[eE]", plain)
        or len(re.findall(r"[-+*/^(]", plain)) > MAX_OPERATORS
    ):
        raise problem
    try:
        tree = ast.parse(" ".join(REFERENCE.sub(" m ", formula).replace("^", "**").split()), mode="eval").body
    except SyntaxError:
        raise problem from None
    for node in ast.walk(tree):
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        if not (is_number or isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, *OPERATORS))):
            raise problem
    return tree
