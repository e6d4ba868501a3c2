"""The regular expressions that mean the same to Java and to Rust, once a few classes are spelled out."""

import re

from envelope_engine.errors import NeedsSpark

# Java's are ASCII only, and its dot stops at every kind of line end.
CLASSES = {r"\d": "0-9", r"\w": "a-zA-Z0-9_", r"\s": r" \t\n\x0B\f\r"}
ANY = r"[^\n\r\x{85}\x{2028}\x{2029}]"
ESCAPED = r"\\[.*+?()\[\]{}|^$\\/-]"
PLAIN = r"[A-Za-z0-9 _,:;@#%=!'\"/]"
MEMBER = rf"[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|\\[dws]|{ESCAPED}|{PLAIN}|[.+*]"
ATOM = rf"\[\^?(?:{MEMBER})+-?\]|\\[dws]|{ESCAPED}|{PLAIN}|[-.)]"
TOKEN = re.compile(rf"(?P<atom>{ATOM})(?P<times>[*+?]|\{{[0-9]{{1,2}}(?:,[0-9]{{0,2}})?\}})?|\((?:\?:)?|\|")


def portable(pattern: str) -> str:
    """For a match of the whole value, so anchors at the ends change nothing."""
    body = re.sub(r"\A\^|(?<!\\)\$\Z", "", pattern)
    tokens = list(TOKEN.finditer(body))
    if sum(len(token[0]) for token in tokens) != len(body):
        raise NeedsSpark(f"the regular expression {pattern}")
    return "".join(
        _spelled_out(token["atom"]) + (token["times"] or "") if token["atom"] else token[0] for token in tokens
    )


def _spelled_out(atom: str) -> str:
    if atom.startswith("["):
        return re.sub(r"\\.", lambda escape: CLASSES.get(escape[0], escape[0]), atom)
    return f"[{CLASSES[atom]}]" if atom in CLASSES else ANY if atom == "." else atom
