"""The regular expressions that mean the same to Java and to RE2, once a few classes are spelled out."""

import re
from typing import Any

from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql.operators import subject
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, refuse, rule, text_literal
from envelope_engine.runtime.native.types import BOOLEAN, STRING

# Java's are ASCII only, and its dot stops at every kind of line end.
CLASSES = {r"\d": "0-9", r"\w": "a-zA-Z0-9_", r"\s": r" \t\n\x0B\f\r"}
ANY = r"[^\n\r\x{85}\x{2028}\x{2029}]"
ESCAPED = r"\\[.*+?()\[\]{}|^$\\/t-]"
PLAIN = r"[A-Za-z0-9 _,:;@#%=!'\"/]"
MEMBER = rf"[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|\\[dws]|{ESCAPED}|{PLAIN}|[.+*]"
CLASS = rf"\[\^?(?:{MEMBER})+-?\]"
ATOM = rf"{CLASS}|\\[dws]|{ESCAPED}|{PLAIN}|[-.)]"
TIMES = r"[*+?]|\{[0-9]{1,2}(?:,[0-9]{0,2})?\}"
# Java's $ also matches before a last line break, unless the text must end there.
ANCHOR = r"\\[Az]|\^|\$(?=\)\\z)"
TOKEN = re.compile(rf"(?P<atom>{ATOM})(?P<times>{TIMES})?|\((?:\?:)?|\||{ANCHOR}")
PATTERNS = "{a|[a-z]+d|^[^0-9]|(a.)?[0-9]*:|^ *[+-]?[0-9]+|.-|^..?e}"


@rule(exp.RegexpLike, forms=[f"{{0}} {{|NOT }}RLIKE '{PATTERNS}'"])
def _matches(of: Expressions, node: exp.RegexpLike) -> Value:
    text, pattern = subject(of, node), of.typed(node.expression, STRING).literal
    if text.type != STRING or pattern is None:
        refuse(node)
    return Value(f"regexp_matches({text.sql}, {text_literal(portable(pattern))})", BOOLEAN)


@rule("REGEXP_REPLACE", forms=["REGEXP_REPLACE({0}, '{[^0-9]|[a-e]+|[ .-]}', '{|_|ab}')"])
def _replaced(of: Expressions, node: Any) -> Value:
    """Only of one class of letters: the two step over empty matches differently."""
    text, pattern, replacement = (of.typed(each, STRING) for each in arguments(node, 3))
    is_plain = replacement.literal is not None and not re.search(r"[\\$]", replacement.literal)
    if not (is_plain and re.fullmatch(rf"{CLASS}\+?", pattern.literal or "")):
        refuse(node)
    spelled = text_literal(portable(pattern.literal or ""))
    return Value(f"regexp_replace({text.sql}, {spelled}, {replacement.sql}, 'g')", STRING)


def portable(pattern: str) -> str:
    tokens = list(TOKEN.finditer(pattern))
    if sum(len(token[0]) for token in tokens) != len(pattern):
        raise NeedsSpark(f"the regular expression {pattern}")
    return "".join(
        _spelled_out(token["atom"]) + (token["times"] or "") if token["atom"] else token[0] for token in tokens
    )


def _spelled_out(atom: str) -> str:
    if atom.startswith("["):
        return re.sub(r"\\.", lambda escape: CLASSES.get(escape[0], escape[0]), atom)
    return f"[{CLASSES[atom]}]" if atom in CLASSES else ANY if atom == "." else atom
