"""Prepares a reader's Avro schema for one writer's. Avro's own library then resolves the two.

That library ignores logical types, so it would read cents as thousandths, and microseconds as milliseconds. Here the
reader takes the writer's scales and units, and the caller casts the result. The library also gives no reasons.
"""

from typing import Any

from envelope_engine.transforms.registries.avro_types import INNER, NAMED, Record, graph_of, linked, spelt
from envelope_engine.transforms.registries.client import Misfit, Registered, varint

PROMOTIONS = {
    "int": ("long", "float", "double"),
    "long": ("float", "double"),
    "float": ("double",),
    "string": ("bytes",),
    "bytes": ("string",),
}
LOGICAL = ("logicalType", "precision", "scale")
# Spark reads each pair as one type.
SAME_MEANING = [{f"{kind}-millis", f"{kind}-micros"} for kind in ("timestamp", "local-timestamp")] + [{"decimal"}]


def resolved(writer: Registered, reader: Record, is_flat: bool) -> dict[bytes, tuple[Record, Record]]:
    """The writer's record and the reader's for it, by what comes before the record: in a union, its branch."""
    graph, found, misfit = graph_of(writer), {}, Misfit("it is not a record")
    branches = {varint(n): each for n, each in enumerate(graph)} if isinstance(graph, list) else {b"": graph}
    for start, written in branches.items():
        if written["type"] == "record":
            try:
                read = _by_name(linked(reader, {}), written) if is_flat else _adapted(linked(reader, {}), written)
            except Misfit as error:
                misfit = error
            else:
                found[start] = (_outermost(written), _outermost(read))
    if not found:
        raise misfit
    return found


def _outermost(record: Record) -> Record:
    """Under a name of its own, so that a field may be added to a record that contains itself."""
    outermost: Record = spelt({"type": "record", "name": "envelope_message", "fields": record["fields"]}, set())
    return outermost


def _by_name(flat: Record, written: Record) -> Record:
    """A flat schema takes the writer's own types, and null for a field that the writer lacks."""
    fields = [{key: value for key, value in field.items() if key != "aliases"} for field in written["fields"]]
    theirs = {field["name"].lower(): field for field in fields} | {field["name"]: field for field in fields}
    found = [theirs.get(field["name"]) or theirs.get(field["name"].lower()) for field in flat["fields"]]
    if not any(found):
        raise Misfit("it has none of the schema's fields")
    return {"fields": [own or field | {"default": None} for own, field in zip(found, flat["fields"], strict=True)]}


def _adapted(reader: Record, written: Record) -> Record:
    _adapt(reader, written, "", may_change=True)
    # A record that the reader uses twice may have been asked for two scales.
    _adapt(reader, written, "", may_change=False)
    return reader


def _adapt(reader: Any, written: Any, path: str, may_change: bool) -> None:
    """A branch of the writer's union that the reader lacks fails only the messages that use it."""
    wanted, given = (each if isinstance(each, list) else [each] for each in (reader, written))
    pairs = [(one, other) for other in given if (one := _match(wanted, other))]
    if all(other["type"] == "null" for _, other in pairs) and len(pairs) < len(given):
        raise _misfit(path, given, wanted)
    for one, other in pairs:
        if inner := INNER.get(one["type"]):
            _adapt(one[inner], other[inner], path, may_change)
        if one["type"] in NAMED and one["name"] != other["name"]:
            one["aliases"] = [*one.get("aliases", ()), other["name"] if "." in other["name"] else f".{other['name']}"]
        if one["type"] == "record":
            _adapt_fields(one, other, path, may_change)
        meanings = {one.get("logicalType"), other.get("logicalType")}
        if None not in meanings and any(one.get(key, 0) != other.get(key, 0) for key in LOGICAL):
            if not (may_change and meanings in SAME_MEANING):
                raise _misfit(path, [other], [one])
            one.update({key: other.get(key, 0) for key in LOGICAL})


def _adapt_fields(reader: Record, written: Record, path: str, may_change: bool) -> None:
    theirs = {field["name"]: field["type"] for field in written["fields"]}
    for field in reader["fields"]:
        within = f"{path}.{field['name']}".lstrip(".")
        if name := next((name for name in (*field.get("aliases", ()), field["name"]) if name in theirs), None):
            _adapt(field["type"], theirs[name], within, may_change)
        elif "default" not in field:
            raise Misfit(f"it has no field '{within}', and the reader's schema has no default for it")


def _match(wanted: list[Record], given: Record) -> Record | None:
    """As Avro's specification says: a name counts without its namespace, and a type before a promotion."""
    alike = [each for each in wanted if each["type"] == given["type"] and each.get("size") == given.get("size")]
    if given["type"] in NAMED:
        short = given["name"].rpartition(".")[2]
        alike = [
            each
            for each in sorted(alike, key=lambda each: each["name"] != given["name"])
            if any(name.rpartition(".")[2] == short for name in (each["name"], *each.get("aliases", ())))
        ]
    return next(iter(alike or [each for each in wanted if each["type"] in PROMOTIONS.get(given["type"], ())]), None)


def _misfit(path: str, given: list[Record], wanted: list[Record]) -> Misfit:
    theirs, ours = (
        " or ".join(each.get("logicalType") or each.get("name") or each["type"] for each in side)
        for side in (given, wanted)
    )
    return Misfit(f"{f'its field {path!r}' if path else 'it'} is {theirs}, and the reader's is {ours}")
