"""HOCON, JSON and Java properties as one resolved tree, with their includes."""

import json
import re
from pathlib import Path
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.hocon_resolution import Resolver, Unknowable, as_definition
from envelope_engine.spec.formats.hocon_syntax import Include, KeyPath, Parser, Section
from envelope_engine.spec.formats.substitution import Layers
from envelope_engine.spec.formats.text_files import ConfigFormat, format_of, read_text
from envelope_engine.spec.formats.tree import Tree, as_text, flatten

# Lowest first, as Typesafe Config merges them for an include with no extension.
EXTENSIONS = (".properties", ".json", ".conf")


def read_config(text: str, file_format: ConfigFormat, folder: Path, layers: Layers, warnings: list[str]) -> Tree:
    """Raises Unknowable for the operator, where only the driver can tell."""
    written = _Files(layers, warnings).parse(text, file_format, folder, "", ())
    tree = Resolver(layers, written).resolve()
    limits.check_tree(tree)
    return tree


class _Files:
    def __init__(self, layers: Layers, warnings: list[str]) -> None:
        self.layers = layers
        self.warnings = warnings
        self.open: list[Path] = []
        self.count = self.characters = 0

    def parse(self, text: str, file_format: ConfigFormat, folder: Path, name: str, scope: KeyPath) -> Section:
        self.characters += len(text)
        if self.characters > limits.MAX_CONFIG_BYTES:
            raise ConfigError(f"with its includes, the configuration is larger than {limits.MAX_CONFIG_BYTES:,} bytes")
        if file_format == "properties":
            return _properties(text)
        return _plain_json(text) or Parser(name, scope, lambda include: self._include(include, folder)).parse(text)

    def _include(self, include: Include, folder: Path) -> Section:
        if include.kind in ("url", "classpath") or re.match(r"\w+://", include.name):
            raise ConfigError(f"{include.place}: only files can be included; copy {include.name} beside this file")
        if not self.layers.is_complete:
            raise Unknowable
        path = Path(include.name) if include.kind == "file" else folder / include.name
        candidates = (
            [path] if path.suffix in EXTENSIONS or path.is_file() else [Path(f"{path}{ext}") for ext in EXTENSIONS]
        )
        found = [candidate for candidate in candidates if candidate.is_file()]
        if not found:
            if include.required:
                raise ConfigError(f"{include.place}: the included file {path} does not exist")
            self.warnings.append(f"{include.place}: the included file {path} does not exist, and is skipped")
        return Section([entry for file in found for entry in self._file(file, include).entries])

    def _file(self, path: Path, include: Include) -> Section:
        self.count += 1
        if path.resolve() in self.open:
            raise ConfigError(f"{include.place}: {path} includes itself")
        if self.count > limits.MAX_INCLUDES or len(self.open) > limits.MAX_DEPTH:
            raise ConfigError(
                f"{include.place}: more includes than the limit of {limits.MAX_INCLUDES}, or nested too deeply"
            )
        try:
            text = read_text(path)
        except ConfigError as error:
            raise error.within(str(path)) from None
        self.open.append(path.resolve())
        section = self.parse(text, format_of(path.name), path.parent, str(path), include.scope)
        self.open.pop()
        return section


def _plain_json(text: str) -> Section | None:
    """What the parser of HOCON would give, only sooner. That one words all errors."""

    def converted(value: Any, depth: int) -> Any:
        if depth > limits.MAX_DEPTH:
            raise RecursionError
        if isinstance(value, tuple):
            return Section([(name, converted(child, depth + 1)) for name, child in value])
        return [converted(item, depth + 1) for item in value] if isinstance(value, list) else as_text(value)

    try:
        tree = json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str)
        return converted(tree, 1) if isinstance(tree, tuple) else None
    except (ValueError, RecursionError):
        return None


def _properties(text: str) -> Section:
    """Values are plain text. `key.0`, `key.1` and so on make a list."""
    import javaproperties  # Slow to import.

    try:
        pairs = javaproperties.loads(text)
    except ValueError as error:
        raise ConfigError(f"{error}; write a backslash twice") from None
    tree: Tree = {}
    # Longer keys first: `a.b` makes `a` a section, and a value for `a` itself is then kept beside it.
    for key in sorted(pairs, key=lambda key: -key.count(".")):
        *parents, last = key.split(".", limits.MAX_DEPTH)
        section = tree
        for name in parents:
            section = section.setdefault(name, {})
        if isinstance(section.get(last), dict):
            section |= flatten({last: section.pop(last)})
        section[last] = pairs[key]
    definition: Section = as_definition(_with_lists(tree))
    return definition


def _with_lists(tree: Tree) -> Tree:
    def convert(value: Any) -> Any:
        if isinstance(value, dict) and all(re.fullmatch("[0-9]{1,9}", name) for name in value):
            return [convert(value[name]) for name in sorted(value, key=int)]
        return _with_lists(value) if isinstance(value, dict) else value

    return {name: convert(value) for name, value in tree.items()}
