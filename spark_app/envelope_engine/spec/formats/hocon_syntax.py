"""The adapter around pyhocon: from HOCON text to definitions that are not yet merged or resolved.

pyhocon turns `512m` into a duration and `007` into 7, leaves `\\u0001` undecoded, reads the process environment and
follows URLs. So it sees only the structure: every key and value is swapped for a numbered token first, and read here
by the rules of Typesafe Config.
"""

import json
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits

KeyPath = tuple[str, ...]

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
PIECE = re.compile(
    rf"""(?P<block>\"\"\"(?s:.*?)\"\"\"+)
       | (?P<quoted>(?!\"\"\"){QUOTED})
       | \$\{{(?P<reference>(?:[^"{{}}\n]|{QUOTED})*+)\}}
       | (?P<space>(?:[^\S\n]|\ufeff)+)
       | (?P<bare>(?:-?[0-9.]+[eE]\+[0-9]+|[^$"{{}}\[\]:=,+\#`^?!@*&\\\s\ufeff/]|/(?!/))+)""",
    re.VERBOSE,
)
STRUCTURE = re.compile(r"(?:#|//)[^\n]*|\+=|[{}\[\]:=,\n]")
INCLUDE = re.compile(rf"include\s*(required\(\s*)?(?:(file|url|classpath)\(\s*)?({QUOTED})[\s)]*")
TOKEN = re.compile(r"t([0-9]+)")
# pyhocon changes pyparsing's global settings while it works.
PARSER = threading.Lock()


@dataclass(frozen=True)
class Reference:
    """`${a.b}`. In an included file, the path is tried under `scope` first."""

    path: KeyPath
    optional: bool
    place: str
    scope: KeyPath = ()


@dataclass(frozen=True)
class Earlier:
    """The value that a key had before `+=`."""


@dataclass(frozen=True)
class Parameter:
    """A value from outside the file. One that is never evaluated has been shadowed."""

    name: str


@dataclass(frozen=True)
class Space:
    """White space between two pieces. It counts in text, and not between lists or sections."""

    text: str


@dataclass(frozen=True)
class Joined:
    pieces: Sequence["Definition"]
    place: str


@dataclass(frozen=True)
class Section:
    """Keys in the order written, repeats included."""

    entries: list[tuple[str, "Definition"]]


Definition = str | Reference | Earlier | Parameter | Space | Joined | Section | list["Definition"] | None


@dataclass(frozen=True)
class Include:
    name: str
    kind: str | None
    required: bool
    place: str
    scope: KeyPath


@dataclass
class _Run:
    """Pieces that stand side by side: one key, or one plain value."""

    pieces: list[re.Match[str]]
    line: int
    appends: bool = False
    include: re.Match[str] | None = None


def nest(path: KeyPath, definition: Definition) -> tuple[str, Definition]:
    if len(path) > limits.MAX_DEPTH:
        raise ConfigError(f"a key is nested deeper than the limit of {limits.MAX_DEPTH} levels")
    for name in reversed(path[1:]):
        definition = Section([(name, definition)])
    return path[0], definition


class Parser:
    def __init__(self, name: str, scope: KeyPath, include: Callable[[Include], Section]) -> None:
        """`name` is empty for the main file, which the caller names."""
        self.name = name
        self.scope = scope
        self.include = include
        self.runs: list[_Run] = []
        self._owed_lines = 0
        # Where each key stands, by its path with the numbers of list items.
        self.lines: dict[str, int] = {}
        self._within: list[str] = []

    def parse(self, text: str) -> Section:
        from pyhocon import ConfigException, ConfigFactory  # Slow to import, and JSON does without.
        from pyparsing import ParseBaseException

        masked = self._mask(text)
        try:
            with PARSER:
                tree = ConfigFactory.parse_string(masked, resolve=False)
        except ParseBaseException as error:
            raise self._error(
                error.lineno, "expected 'key = value' or 'key { ... }'; a value with = or : needs quotes"
            ) from None
        except ConfigException as error:
            line = re.search(r"line: ([0-9]+)", str(error))
            raise self._error(int(line[1]) if line else 1, "text cannot be joined to a list or a section") from None
        except RecursionError:
            raise self._error(1, "the sections are nested too deeply") from None
        if not isinstance(tree, dict):
            raise self._error(1, "expected keys, not a list")
        return self._section(tree, self.scope)

    def _mask(self, text: str) -> str:
        """The same structure on the same lines, with no comments and with tokens for keys and values."""
        masked: list[str] = []
        opened: list[tuple[str, int]] = []
        position, line = 0, 1
        while position < len(text):
            if mark := STRUCTURE.match(text, position):
                masked.append(self._structure(mark[0], opened, line))
                position, line = mark.end(), line + (mark[0] == "\n")
                continue
            pieces, start = [], position
            while piece := PIECE.match(text, position):
                pieces.append(piece)
                position = piece.end()
            if not pieces:
                raise self._error(line, _stray(text[position]))
            masked.append(self._token(pieces, line, in_list=bool(opened) and opened[-1][0] == "["))
            line += text.count("\n", start, position)
            # A block's lines are made up for at the next line end, where they cannot split a value.
            self._owed_lines += text.count("\n", start, position)
        if opened:
            raise self._error(opened[-1][1], f"this {opened[-1][0]} is never closed")
        return "".join(masked)

    def _structure(self, mark: str, opened: list[tuple[str, int]], line: int) -> str:
        if mark in "{[":
            opened.append((mark, line))
            if len(opened) > limits.MAX_DEPTH:
                raise self._error(line, f"nested deeper than the limit of {limits.MAX_DEPTH} levels")
        elif mark in "}]" and (not opened or opened.pop()[0] + mark not in ("{}", "[]")):
            raise self._error(line, f"this {mark} closes nothing")
        elif mark == "\n":
            mark, self._owed_lines = "\n" * (1 + self._owed_lines), 0
        elif mark == "+=" and self.runs:
            self.runs[-1].appends = True
        return "" if mark.startswith(("#", "//")) else "=" if mark in (":", "+=") else mark

    def _token(self, pieces: list[re.Match[str]], line: int, in_list: bool) -> str:
        filled = [index for index, piece in enumerate(pieces) if piece.lastgroup != "space"]
        if not filled:
            return ""
        run, token = _Run(pieces[filled[0] : filled[-1] + 1], line), f"t{len(self.runs)}"
        self.runs.append(run)
        if not in_list and run.pieces[0][0] == "include":
            run.include = INCLUDE.fullmatch("".join(piece[0] for piece in run.pieces))
        if run.include:
            return f"{token}={token}"
        # As a substitution, pyhocon leaves it beside the list or section that it is joined to.
        return f"${{{token}}}" if any(piece.lastgroup == "reference" for piece in run.pieces) else token

    def _section(self, tree: dict[str, Any], path: KeyPath) -> Section:
        entries: list[tuple[str, Definition]] = []
        for token, value in dict.items(tree):
            run = self._run(token, 1)
            if run.include:
                required, kind, name = run.include.groups()
                wanted = Include(self._unquote(name, run.line), kind, bool(required), self._place(run.line), path)
                entries += self.include(wanted).entries
                continue
            key = self._path(run.pieces, run.line)
            definition = self._nested(f".{'.'.join(key)}", value, (*path, *key), run.line)
            entries.append(
                nest(key, Joined([Earlier(), [definition]], self._place(run.line)) if run.appends else definition)
            )
        return Section(entries)

    def _nested(self, part: str, value: Any, path: KeyPath, line: int) -> Definition:
        self._within.append(part)
        if part.startswith("[") and isinstance(value, dict) and value:
            line = self._run(next(iter(value)), line).line
        self.lines["".join(self._within).removeprefix(".")] = line
        definition = self._definition(value, path, line)
        self._within.pop()
        return definition

    def _definition(self, value: Any, path: KeyPath, line: int) -> Definition:
        from pyhocon.config_tree import ConfigSubstitution, ConfigValues

        if isinstance(value, dict):
            return self._section(value, path)
        if isinstance(value, list):
            return [self._nested(f"[{index}]", item, path, line) for index, item in enumerate(value)]
        if isinstance(value, ConfigValues):
            return Joined([self._definition(token, path, line) for token in value.tokens], self._place(line))
        run = self._run(value.variable if isinstance(value, ConfigSubstitution) else value, line)
        if len(run.pieces) == 1 and run.pieces[0][0] == "null":
            return None
        pieces = [self._piece(piece, run.line) for piece in run.pieces]
        return pieces[0] if len(pieces) == 1 else Joined(pieces, self._place(run.line))

    def _run(self, token: object, line: int) -> _Run:
        if not (found := TOKEN.fullmatch(str(token).strip())):
            raise self._error(line, "this key has no value")
        return self.runs[int(found[1])]

    def _piece(self, piece: re.Match[str], line: int) -> str | Space | Reference:
        if piece.lastgroup == "reference":
            name = piece["reference"]
            inner = list(PIECE.finditer(name.removeprefix("?").strip()))
            if sum(len(part[0]) for part in inner) != len(name.removeprefix("?").strip()):
                raise self._error(
                    line, f"{piece[0]} is not a name; for a default, set the key first and then to ${{?NAME}}"
                )
            return Reference(self._path(inner, line), name.startswith("?"), self._place(line), self.scope)
        if piece.lastgroup == "quoted":
            return self._unquote(piece[0], line)
        return (
            Space(piece[0])
            if piece.lastgroup == "space"
            else piece[0][3:-3]
            if piece.lastgroup == "block"
            else piece[0]
        )

    def _path(self, pieces: list[re.Match[str]], line: int) -> KeyPath:
        names, quoted = [""], set()
        for piece in pieces:
            if piece.lastgroup in ("bare", "space"):
                first, *rest = piece[0].split(".")
                names[-1:] = [names[-1] + first, *rest]
            else:
                names[-1] += str(self._piece(piece, line))
                quoted.add(len(names) - 1)
        if any(not name and index not in quoted for index, name in enumerate(names)):
            raise self._error(line, "a key has an empty part; remove the extra dot")
        return tuple(names)

    def _unquote(self, quoted: str, line: int) -> str:
        try:
            return str(json.loads(quoted, strict=False))
        except json.JSONDecodeError:
            raise self._error(line, 'unknown escape; write a backslash twice, or use """triple quotes"""') from None

    def _place(self, line: int) -> str:
        return f"{self.name}, line {line}" if self.name else f"line {line}"

    def _error(self, line: int, cause: str) -> ConfigError:
        return ConfigError(f"{self._place(line)}: {cause}")


def _stray(character: str) -> str:
    if character == '"':
        return 'a quote is never closed; text over several lines needs """triple quotes"""'
    return f"'{character}' may stand only inside double quotes"
