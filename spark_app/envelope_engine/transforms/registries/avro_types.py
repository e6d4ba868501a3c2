"""Avro schemas as graphs, in which every type but a union is a dict, and each use of a name is its definition."""

import json
from typing import Any

from envelope_engine.core.errors import RunError
from envelope_engine.transforms.registries.client import Registered

Record = dict[str, Any]
NAMED = ("record", "enum", "fixed")
PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
# The key of an array's or a map's inner type.
INNER = {"array": "items", "map": "values"}


def graph_of(registered: Registered) -> Any:
    named: dict[str, Record] = {}
    try:
        return [linked(json.loads(text), named) for text in (*registered.references.values(), registered.text)][-1]
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(f"the registry's schema {registered.id} is not valid Avro: {error!r}") from None


def record_of(registered: Registered) -> Record:
    """With all that it refers to."""
    record = spelt(graph_of(registered), set()) if registered.type == "AVRO" else None
    if not isinstance(record, dict) or record["type"] != "record":
        raise RunError(f"the subject's schema, with the id {registered.id}, must be an Avro schema of type record")
    return record


def linked(schema: Any, named: dict[str, Record], namespace: str = "") -> Any:
    """With full names. It adds its definitions to `named`."""
    if isinstance(schema, list):
        return [linked(branch, named, namespace) for branch in schema]
    node: Record = {"type": schema} if isinstance(schema, str) else dict(schema)
    kind = node["type"]
    if kind in NAMED:
        own = node.pop("namespace", None)
        if "." not in node["name"]:
            node["name"] = f"{namespace if own is None else own}.{node['name']}".lstrip(".")
        named[node["name"]] = node
        if kind == "record":
            within = node["name"].rpartition(".")[0]
            node["fields"] = [field | {"type": linked(field["type"], named, within)} for field in node["fields"]]
    elif kind in INNER:
        node[INNER[kind]] = linked(node[INNER[kind]], named, namespace)
    elif kind not in PRIMITIVES:
        return named.get(f"{namespace}.{kind}") or named[kind]
    return node


def spelt(node: Any, defined: set[str]) -> Any:
    """As JSON again, with each name defined where it is first used."""
    if isinstance(node, list):
        return [spelt(branch, defined) for branch in node]
    kind = node["type"]
    if kind in INNER:
        return node | {INNER[kind]: spelt(node[INNER[kind]], defined)}
    if kind not in NAMED:
        return node if len(node) > 1 else kind
    if node["name"] in defined:
        return node["name"]
    defined.add(node["name"])
    fields = [field | {"type": spelt(field["type"], defined)} for field in node.get("fields", ())]
    return node | {"namespace": node["name"].rpartition(".")[0]} | ({"fields": fields} if fields else {})
