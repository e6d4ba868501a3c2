"""Matching a schema's names to JSON keys in another letter case. Spark would read those fields as null."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from pyspark.sql import types as T

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.core.errors import RunError
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.session import Session
from envelope_engine.transforms.translators.json_fit import field_names

# A field's place in the schema: the names that lead to it, in lower case.
Place = tuple[str, ...]
# RE2 refuses a much larger pattern. So of a long name, only the letters near the one that differs are compared.
LETTERS_A_PATTERN, NEAR, ANYTHING = 600, 12, '[^"]*'
SAMPLE_LINES = 1000


def as_the_files_spell_it(
    session: Session, paths: Sequence[Location], schema: T.StructType, are_documents: bool
) -> T.StructType:
    """Only text that holds another spelling is parsed, so files that keep to one are searched and no more."""
    spellings: dict[Place, tuple[str, Location]] = {}
    while True:
        spelled = _respelled(schema, (), spellings)
        assert isinstance(spelled, T.StructType)
        for path, values in suspects(session, paths, _other_spellings(spelled), are_documents):
            for place, key in _keys(values, schema, ()):
                first, where = spellings.setdefault(place, (key, path))
                if first != key:
                    raise RunError(
                        f"the schema's field '{'.'.join(place)}' is spelled '{first}' in {where} and '{key}' in "
                        f"{path}; spell the key alike in every object"
                    )
            if _respelled(schema, (), spellings) != spelled:
                break  # What was passed over so far may have the earlier spelling.
        else:
            return spelled


def left_out(session: Session, paths: Sequence[Location], schema: T.StructType, are_documents: bool) -> list[str]:
    """The keys that the schema lacks, in the first objects of each file. Parsing them all would double a run's time."""
    found: dict[str, None] = {}
    for path in paths:
        with text_files.reading(path):
            lines = text_lines.lines(session, path, errors="replace")
            for text in ["".join(lines)] if are_documents else islice(lines, max(1, SAMPLE_LINES // len(paths))):
                with suppress(ValueError, RecursionError):
                    found |= dict.fromkeys(_unknown(json.loads(text), schema, ""))
    return list(found)


def _unknown(value: Any, kind: T.DataType, prefix: str) -> Iterator[str]:
    if isinstance(value, list):
        for each in value[:SAMPLE_LINES]:
            yield from _unknown(each, kind.elementType if isinstance(kind, T.ArrayType) else kind, prefix)
    elif isinstance(value, dict) and isinstance(kind, T.StructType):
        kinds = {field.name.lower(): field.dataType for field in kind}
        for key, inner in value.items():
            yield from (
                _unknown(inner, kinds[key.lower()], f"{prefix}{key}.") if key.lower() in kinds else [prefix + key]
            )


def _respelled(kind: T.DataType, place: Place, spellings: dict[Place, tuple[str, Location]]) -> T.DataType:
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_respelled(kind.elementType, place, spellings), kind.containsNull)
    if isinstance(kind, T.MapType):
        return T.MapType(kind.keyType, _respelled(kind.valueType, place, spellings), kind.valueContainsNull)
    if not isinstance(kind, T.StructType):
        return kind
    spelled = T.StructType()
    for field in kind:
        own = (*place, field.name.lower())
        name = spellings[own][0] if own in spellings else field.name
        spelled.add(name, _respelled(field.dataType, own, spellings), field.nullable, field.metadata)
    return spelled


def _keys(value: Any, kind: T.DataType, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, list):
        for each in value:
            yield from _keys(each, kind.elementType if isinstance(kind, T.ArrayType) else kind, place)
    elif isinstance(value, dict) and isinstance(kind, T.MapType):
        yield from _keys(list(value.values()), kind.valueType, place)
    elif isinstance(value, dict) and isinstance(kind, T.StructType):
        kinds = {field.name.lower(): field.dataType for field in kind}
        for key in (key for key in value if key.lower() in kinds):
            yield (*place, key.lower()), key
            yield from _keys(value[key], kinds[key.lower()], (*place, key.lower()))


def _other_spellings(schema: T.StructType) -> list[str]:
    """Patterns over bytes, for a key that differs from one of the names in the case of some letter."""

    def either(*letters: str) -> str:
        written = {form.encode() for letter in letters for form in (letter, json.dumps(letter)[1:-1])}
        return "(?:" + "|".join("".join(f"\\x{byte:02x}" for byte in form) for form in sorted(written)) + ")"

    groups: list[list[str]] = [[]]
    letters = 0
    for name in sorted(set(field_names(schema))):
        if letters > LETTERS_A_PATTERN:
            groups, letters = [*groups, []], 0
        letters += len(name)
        for at, letter in enumerate(name):
            if letter != letter.swapcase():
                before, after = name[max(0, at - NEAR) : at], name[at + 1 : at + 1 + NEAR]
                start, end = ANYTHING * (at > NEAR), ANYTHING * (at + 1 + NEAR < len(name))
                any_case = (either(each, each.swapcase()) for each in after)
                groups[-1].append("".join([start, *map(either, before), either(letter.swapcase()), *any_case, end]))
    return [rf'"(?:{"|".join(group)})"\s*:' for group in groups if group]


def suspects(
    session: Session, paths: Sequence[Location], patterns: Sequence[str], are_documents: bool
) -> Iterator[tuple[Location, Any]]:
    """The values of each piece of a file in which a pattern occurs. What is not JSON is reported elsewhere."""
    for path in paths:
        with text_files.reading(path):
            for piece in _pieces(session, path, are_documents):
                if any(text_files.matches(piece, pattern) for pattern in patterns):
                    values = []
                    for text in [piece] if are_documents else piece.splitlines():
                        with suppress(ValueError, RecursionError):
                            values.append(json.loads(text, parse_float=Decimal))
                    yield path, values


def _pieces(session: Session, path: Location, is_document: bool) -> Iterator[bytes]:
    if path.suffix in text_files.HADOOP_CODECS:
        chunks: Iterator[bytes] = (line.encode() for line in text_lines.lines(session, path, errors="replace"))
    else:
        chunks = text_files.chunks(session.files.unpacked(path))
    return iter([b"".join(chunks)]) if is_document else chunks
