"""Parsing a query so that its tree says what was written. sqlglot folds many dialects' spellings into one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import Token, TokenType

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql.tokens import tokens_of

OPTIONAL_WORDS = {"AS", "ASC", "NULLS", "FIRST", "LAST", "CAST", "::", "(", ")", ";", ":"}
SYNONYMS = {"!=": "<>", "==": "=", "INTEGER": "INT", "LONG": "BIGINT", "NUMERIC": "DECIMAL", "REAL": "FLOAT"}
SYNONYMS |= {"MINUS": "EXCEPT", "REGEXP": "RLIKE", "SHORT": "SMALLINT", "BYTE": "TINYINT"}
# As in SUBSTRING(a FROM 1 FOR 2).
SYNONYMS |= {"FROM": ",", "FOR": ","}
SYNONYMS |= {"<=>": "IS NOT DISTINCT ,"}
SET_OPERATORS = (TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT)


def _substring(parser: Any) -> exp.Expr:
    found = parser._parse_csv(parser._parse_bitwise)
    if len(found) == 1 and parser._match(TokenType.FROM):
        found.append(parser._parse_bitwise())
        if parser._match(TokenType.FOR):
            found.append(parser._parse_bitwise())
    return exp.Anonymous(this="SUBSTRING", expressions=found)


def _trim(parser: Any) -> exp.Expr:
    if not parser._match_texts(("BOTH", "LEADING", "TRAILING")):
        return exp.Anonymous(this="TRIM", expressions=parser._parse_csv(parser._parse_disjunction))
    side, letters = parser._prev.text.upper(), parser._parse_bitwise()
    assert letters
    assert parser._match(TokenType.FROM)
    return exp.Anonymous(this=f"TRIM {side}", expressions=[letters, parser._parse_bitwise()])


def _struct(parser: Any) -> exp.Expr:
    return exp.Anonymous(this="STRUCT", expressions=parser._parse_csv(parser._parse_expression))


class _Parser(SparkParser):
    """Every function is known by its name alone."""

    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SparkParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT")
    } | {"SUBSTRING": _substring, "TRIM": _trim, "STRUCT": _struct}
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    JOINS_HAVE_EQUAL_PRECEDENCE = ADD_JOIN_ON_TRUE = False


def parse(query: str) -> exp.Expr:
    query = query.strip()
    try:
        tokens = tokens_of(query)
        [tree] = _Parser(dialect=Spark()).parse(tokens, query)
        assert tree is not None
        again = _words(tokens_of(tree.sql(dialect="spark", comments=False)))
    except NeedsSpark:
        raise
    except RecursionError:
        raise NeedsSpark("deeply nested SQL") from None
    except Exception:  # Odd syntax also ends in errors that are not sqlglot's own.
        raise NeedsSpark("SQL that only Spark can parse") from None
    _check_spelling(_words(tokens), again, tree)
    for literal in tree.find_all(exp.Cast):
        # Spark has DATE '2024-01-31', and no INT '1'.
        if type(literal) is exp.Cast and not literal.to.is_type("date", "timestamptz", "timestampntz", "timestamp"):
            raise NeedsSpark(f"the SQL literal {literal.this}")
    return tree


def _check_spelling(original: Counter[str], again: Counter[str], tree: exp.Expr) -> None:
    """Only Spark's own spellings come back the same."""
    # sqlglot moves a nested WITH into the outermost one's list, and gives each frame its end.
    moved = len(list(tree.find_all(exp.With))) - again["WITH"] + len(_with_rollups(tree))
    open_frames = sum(not frame.args.get("end") for frame in tree.find_all(exp.WindowSpec))
    again.update({"WITH": moved, ",": -moved})
    again.subtract(dict.fromkeys(("BETWEEN", "AND", "CURRENT", "ROW"), open_frames))
    if original != +again:
        raise NeedsSpark(f"the SQL spelling {' '.join((original - again) or (again - original))}")


def _with_rollups(tree: exp.Expr) -> list[exp.Expr]:
    return [each for each in tree.find_all(exp.Rollup, exp.Cube) if not each.expressions]


def _words(tokens: Sequence[Token]) -> Counter[str]:
    found = Counter[str]()
    for token in tokens:
        # An interval comes back with its number alone in quotes.
        is_word = token.token_type is not TokenType.STRING or re.fullmatch("-?[0-9]+( [A-Za-z]+)?", token.text)
        if is_word and token.text.upper() not in OPTIONAL_WORDS:
            words = re.sub("^-(?=[0-9])", "- ", token.text.upper()).split()
            found.update(part for word in words for part in SYNONYMS.get(word, word).split())
    pairs = pairwise(token.token_type for token in tokens)
    return found - Counter(DISTINCT=sum(one in SET_OPERATORS and other is TokenType.DISTINCT for one, other in pairs))
