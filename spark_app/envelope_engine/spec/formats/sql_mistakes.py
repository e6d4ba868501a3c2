"""Mistakes in a query that Spark is certain to refuse. No parser but Spark's knows all that it accepts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from envelope_engine.spec.formats.placeholders import SQL_REGION

TOKEN = re.compile(rf"{SQL_REGION.pattern} | \w+ | \{{[{{%#] | \S", SQL_REGION.flags)
TEMPLATE = "this is a dbt template; write a step's name for ref() or source(), and ${name} for var()"
NEVER_ALONE = dict.fromkeys(("{{", "{%", "{#"), TEMPLATE) | {mark: f"a {mark} is never closed" for mark in "'\"`"}
# What may follow a column that is named `where` or `from`.
AFTER_A_COLUMN = {"ASC", "DESC", "NULLS", "LIMIT", "IS", "IN", "AS", "FROM", "ORDER", "HAVING", "UNION", "WITH"}


@dataclass
class _Level:
    """The query so far within one pair of brackets."""

    start: int
    has_from: bool = False
    # Of a comma before FROM. It is a mistake unless a later FROM shows this one to be a column's name.
    doubt: int | None = None


def mistake_in(query: str) -> tuple[int, str] | None:
    """The line and the cause."""
    # Spark nests comments, and lets a backslash continue one.
    if re.search(r"/\*(?:(?!\*/).){0,2000}/\*|--[^\n]{0,2000}\\\r?\n", query, re.DOTALL):
        return None
    # A parameter may hold any piece of SQL.
    found = (each for each in _mistakes(query) if "${" not in query or "bracket" not in each[1])
    return next(((query.count("\n", 0, at) + 1, cause) for at, cause in found), None)


def _mistakes(query: str) -> Iterator[tuple[int, str]]:
    tokens = [(each.start(), each[0].upper()) for each in TOKEN.finditer(query) if each.lastgroup != "comment"]
    tokens += [(len(query), ";")] * 3
    levels = [_Level(0)]
    for (at, word), (_, following), (_, third) in zip(tokens, tokens[1:], tokens[2:], strict=False):
        level = levels[-1]
        if word in NEVER_ALONE:
            yield at, NEVER_ALONE[word]
        elif word == "," and (following in (",", ")", ";") or (level.has_from and _starts_a_clause(following, third))):
            yield at, "a stray comma"
        elif word == "," and following == "FROM" and not level.has_from and _starts_anew(third):
            level.doubt = at
        elif word == "FROM":
            level.doubt, level.has_from = None if level.has_from else level.doubt, True
        elif word == "(":
            levels.append(_Level(at))
        elif word in (")", ";", "SELECT") and level.doubt is not None:
            yield level.doubt, "a stray comma before FROM"
        elif word == ")" and not levels[1:]:
            yield at, "this bracket closes nothing"
        elif word == ")":
            levels.pop()
        elif word in (";", "SELECT"):
            level.has_from = False
    if levels[1:]:
        yield levels[-1].start, "a bracket is never closed"


def _starts_a_clause(word: str, following: str) -> bool:
    """Each of these words may also name a column or a table."""
    return following == "BY" if word in ("GROUP", "ORDER") else word == "WHERE" and _starts_anew(following)


def _starts_anew(word: str) -> bool:
    return (word[0].isalnum() or word[0] in "_`($") and word not in AFTER_A_COLUMN
