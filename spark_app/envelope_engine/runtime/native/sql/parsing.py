"""Parsing a query so that its tree says what was written. sqlglot folds many dialects' spellings into one."""

import re
from collections import Counter
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import TokenType

from envelope_engine.core.errors import NeedsSpark

OPTIONAL_WORDS = {"AS", "ASC", "NULLS", "FIRST", "LAST", "CAST", "(", ")", ";"}
SYNONYMS = {"!=": "<>", "==": "=", "INTEGER": "INT", "LONG": "BIGINT", "NUMERIC": "DECIMAL"}
# As in SUBSTRING(a FROM 1 FOR 2).
SYNONYMS |= {"FROM": ",", "FOR": ","}
SYNONYMS |= {"<=>": "IS NOT DISTINCT ,"}


def _substring(parser: Any) -> exp.Expr:
    found = parser._parse_csv(parser._parse_bitwise)
    if len(found) == 1 and parser._match(TokenType.FROM):
        found.append(parser._parse_bitwise())
        if parser._match(TokenType.FOR):
            found.append(parser._parse_bitwise())
    return exp.Anonymous(this="SUBSTRING", expressions=found)


class _Parser(SparkParser):
    """Every function is known by its name alone."""

    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SparkParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT")
    } | {"SUBSTRING": _substring}
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    JOINS_HAVE_EQUAL_PRECEDENCE = ADD_JOIN_ON_TRUE = False


def parse(query: str) -> exp.Expr:
    try:
        dialect = Spark()
        [tree] = _Parser(dialect=dialect).parse(dialect.tokenize(query.strip()), query)
        assert tree is not None
    except Exception:  # Odd syntax also ends in errors that are not sqlglot's own.
        raise NeedsSpark("SQL that only Spark can parse") from None
    return tree


def check_spelling(query: str, tree: exp.Expr) -> None:
    """Only Spark's own spellings come back the same."""
    try:
        original, again = _words(query), _words(tree.sql(dialect="spark", comments=False))
    except RecursionError:
        raise NeedsSpark("deeply nested SQL") from None
    # sqlglot moves a nested WITH into the outermost one's list.
    moved = len(list(tree.find_all(exp.With))) - again["WITH"]
    if original != again + Counter({"WITH": moved, ",": -moved}):
        raise NeedsSpark(f"the SQL spelling {' '.join((original - again) or (again - original))}")


def _words(text: str) -> Counter[str]:
    found = Counter[str]()
    for token in sqlglot.tokenize(text, "spark"):
        written = text[token.start : token.end + 1]
        if token.token_type is TokenType.STRING and (written[1:-1] != token.text or "\\" in written):
            raise NeedsSpark(f"the SQL string {written}, which has escapes")
        # An interval comes back with its number alone in quotes.
        is_word = token.token_type is not TokenType.STRING or re.fullmatch("[0-9]+( [A-Za-z]+)?", token.text)
        if is_word and token.text.upper() not in OPTIONAL_WORDS:
            found.update(part for word in token.text.upper().split() for part in SYNONYMS.get(word, word).split())
    return found
