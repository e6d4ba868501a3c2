"""Operations on untyped configuration trees, where `a.b: 1` and `a: {b: 1}` mean the same."""

from collections.abc import Callable, Mapping
from typing import Any

Tree = dict[str, Any]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def put(tree: Tree, key: str, value: Any, path: str = "") -> None:
    """Add a value, joining sections. Two spellings of one key are an error rather than a silent choice."""
    if key not in tree:
        tree[key] = value
    elif isinstance(tree[key], dict) and isinstance(value, dict):
        tree[key] = dict(tree[key])
        for child_key, child in value.items():
            put(tree[key], child_key, child, f"{path}{key}.")
    else:
        raise ValueError(f"'{path}{key}' is set twice")


def by_name(tree: Any) -> Any:
    """Group a map of named sections by the first part of each key."""
    if not isinstance(tree, dict):
        return tree
    grouped: Tree = {}
    for key, value in tree.items():
        name, _, rest = key.partition(".")
        put(grouped, name, {rest: value} if rest else value)
    return grouped


def map_text(value: Any, change: Callable[[str, str], Any], path: str = "") -> Any:
    """A copy with `change(path, text)` in place of every string."""
    if isinstance(value, str):
        return change(path, value)
    if isinstance(value, dict):
        return {key: map_text(child, change, f"{path}.{key}" if path else key) for key, child in value.items()}
    if isinstance(value, list):
        return [map_text(child, change, f"{path}[{index}]") for index, child in enumerate(value)]
    return value


def map_scalars(value: Any, change: Callable[[str, str], Any], path: str = "") -> Any:
    """As `map_text`, but numbers are shown to `change` too, as text. One that it leaves alone stays a number."""
    if isinstance(value, dict):
        return {key: map_scalars(child, change, f"{path}.{key}" if path else key) for key, child in value.items()}
    if isinstance(value, list):
        return [map_scalars(child, change, f"{path}[{index}]") for index, child in enumerate(value)]
    if value is None or isinstance(value, bool):
        return value
    return value if (changed := change(path, text := str(value))) == text else changed


def as_text(value: Any) -> Any:
    """A scalar as configuration files spell it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) else value
