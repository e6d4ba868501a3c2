"""Java's regular expressions, spelled out for RE2."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

from envelope_engine.core.errors import NeedsSpark

LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
# Java's are ASCII only.
CLASSES = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \t\n\x0B\f\r"}
CLASSES |= {"p{Alpha}": "a-zA-Z", "p{Digit}": "0-9", "p{Alnum}": "a-zA-Z0-9", "p{Upper}": "A-Z", "p{Lower}": "a-z"}
CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
ESCAPED = r"\\(?:[^A-Za-z0-9]|[tnrf]|x[0-9a-fA-F]{2}|u(?![dD])[0-9a-fA-F]{4})"
NAMED = rf"\\(?:{'|'.join(map(re.escape, CLASSES))})"
LETTER_OF_A_CLASS = rf"{ESCAPED}|[^\\\[\]&-]|&(?!&)"
MEMBER = re.compile(rf"(?P<named>{NAMED})|(?P<low>{LETTER_OF_A_CLASS})(?:-(?P<high>{LETTER_OF_A_CLASS}))?|\A-|-\Z")
TOKEN = re.compile(
    rf"(?:(?P<set>\[(?:\\.|[^\\\]])+\])|(?P<named>{NAMED}|\\[DWS])|(?P<letter>{ESCAPED}|[^\\\[\](){{}}.*+?^$|])|[.)])"
    r"(?P<times>(?:[*+?]|\{[0-9]{1,3}(?:,[0-9]{0,3})?\})\??)?|(?P<anchor>\\[Azb]|[$^])|\((?:\?:)?|\|",
    re.DOTALL,
)


@dataclass(frozen=True)
class Pattern:
    for_re2: str
    # A pattern for the texts on which the two may differ, if there are any.
    unproven_texts: str
    groups: int
    may_be_empty: bool
    has_anchors: bool
    # If it matches only itself.
    as_text: str | None


@cache
def portable(written: str) -> Pattern:
    def refuse() -> NoReturn:
        raise NeedsSpark(f"the regular expression {written}")

    pattern = written.removeprefix("(?i)")
    tokens, ignores_case = list(TOKEN.finditer(pattern)), pattern != written
    if sum(len(token[0]) for token in tokens) != len(pattern) or (ignores_case and not _is_ascii(pattern)):
        refuse()
    # RE2 takes the Kelvin sign for a k, and the long s for an s.
    unproven, parts = {r"[\x{17F}\x{212A}]"} if ignores_case else set(), []
    # For each open group: whether an earlier choice may be empty, and whether this one may be so far.
    empty = [(False, True)]
    for token in tokens:
        times = token["times"] or ""
        atom, is_empty = token[0].removesuffix(times), bool(re.match(r"[*?]|\{0+[,}]", times) or token["anchor"])
        if atom.startswith("("):
            empty.append((False, True))
        elif atom == "|":
            empty[-1] = (any(empty[-1]), True)
        else:
            if atom == ")":
                was_empty = any(empty.pop()) if empty[1:] else refuse()
                # The two end such a loop after different rounds.
                is_empty |= refuse() if was_empty and times[:1] not in ("", "?") else was_empty
            empty[-1] = (empty[-1][0], empty[-1][1] and is_empty)
        if atom == r"\b":
            unproven.add(r"[^\x00-\x7f]")
        elif atom == "$" and not pattern.startswith(r")\z", token.end()):  # Java's also matches before a last line end.
            unproven.add(rf"[{LINE_ENDS}]\z")
        parts.append((_spelled_out(token, atom) or refuse()) + times)
    is_text = all(token["letter"] and not token["times"] for token in tokens) and not ignores_case
    return Pattern(
        "(?i)" * ignores_case + "".join(parts),
        "|".join(sorted(unproven)),
        sum(token[0] == "(" for token in tokens),
        any(empty[0]) if len(empty) == 1 else refuse(),
        any(token["anchor"] for token in tokens),
        "".join(_letter(token[0]) for token in tokens) if is_text else None,
    )


def _is_ascii(pattern: str) -> bool:
    return pattern.isascii() and not re.search(r"\\[xup]", pattern)


def _letter(written: str) -> str:
    if len(written) > 2:
        return chr(int(written[2:], 16))
    return CONTROLS.get(written[1], written[1]) if written[1:] else written


def _escaped(written: str) -> str:
    letter = _letter(written)
    return letter if letter.isascii() and letter.isalnum() else f"\\x{{{ord(letter):x}}}"


def _spelled_out(token: re.Match[str], atom: str) -> str | None:
    if token["letter"]:
        return _escaped(atom)
    if token["named"]:
        return f"[{CLASSES[atom[1:]]}]" if atom[1:] in CLASSES else f"[^{CLASSES[atom[1].lower()]}]"
    if not token["set"]:
        return f"[^{LINE_ENDS}]" if atom == "." else atom
    listed = atom[1:-1].removeprefix("^")
    members = list(MEMBER.finditer(listed))
    if not listed or sum(len(member[0]) for member in members) != len(listed):
        return None
    spelled = (
        CLASSES[each[0][1:]]
        if each["named"]
        else "-".join(map(_escaped, filter(None, [each["low"] or "-", each["high"]])))
        for each in members
    )
    return f"[{'^' * atom.startswith('[^')}{''.join(spelled)}]"
