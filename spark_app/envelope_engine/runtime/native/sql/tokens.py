"""A query's tokens, with strings and numbers as Spark reads them."""

import re

from sqlglot.dialects.spark import Spark
from sqlglot.tokenizer_core import Token, TokenType

from envelope_engine.core.errors import NeedsSpark

ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|([01][0-7]{2})|(.))", re.DOTALL)
# A pattern's wildcards keep their backslash. Any other letter stands for itself.
ESCAPED = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
JOIN_HINT = r"(?:BROADCAST(?:JOIN)?|MAPJOIN|MERGE|SHUFFLE_HASH)\s*\(\s*\w+(?:\s*,\s*\w+)*\s*\)"
HARMLESS_HINTS = re.compile(rf"(?i)(?:\s*(?:{JOIN_HINT}|(?:COALESCE|REPARTITION)\s*\(\s*1\s*\)),?)+\s*")
# A cast ignores the size.
SIZED_TEXT = [
    [TokenType.ALIAS, name, TokenType.L_PAREN, TokenType.NUMBER, TokenType.R_PAREN]
    for name in (TokenType.VARCHAR, TokenType.CHAR)
]


def tokens_of(query: str) -> list[Token]:
    given, kept = Spark().tokenize(query), list[Token]()
    given.reverse()
    while given:
        token, before = given.pop(), kept[-1] if kept else None
        kind = token.token_type
        if kind in (TokenType.STRING, TokenType.RAW_STRING):
            written = query[token.start : token.end + 1]
            token.text = written[2:-1] if kind is TokenType.RAW_STRING else ESCAPE.sub(_unescaped, written[1:-1])
            token.token_type = TokenType.STRING
            if before and before.token_type is TokenType.STRING:
                # Two quotes in a row stand for one.
                is_doubled = before.end + 1 == token.start and query[before.end] == written[0]
                if query[before.start] in "rR" or kind is TokenType.RAW_STRING:
                    raise NeedsSpark("a raw SQL string beside another")
                before.text, before.end = before.text + written[0] * is_doubled + token.text, token.end
                continue
        elif kind is TokenType.DCOLON and before and given and "::" not in query[before.start : given[-1].end + 1]:
            before.text += given.pop().text.upper()  # sqlglot spells the suffix of 1L as a cast.
            continue
        elif kind is TokenType.HINT and HARMLESS_HINTS.fullmatch(query[token.start : token.end + 1][3:-2]):
            continue
        elif (
            before
            and token.text.upper() in ("VARCHAR", "CHAR")
            and [each.token_type for each in (before, token, *given[:-4:-1])] in SIZED_TEXT
        ):
            token.token_type, token.text, given[-3:] = TokenType.TEXT, "STRING", []
        kept.append(token)
    return kept


def _unescaped(escape: re.Match[str]) -> str:
    if escape[4]:
        return ESCAPED.get(escape[4], escape[4])
    return chr(int(escape[3], 8) if escape[3] else int(escape[1] or escape[2], 16))
