"""Merging repeated HOCON keys and resolving `${...}`, with the environment before the file and parameters last."""

from dataclasses import dataclass, field
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.hocon_syntax import (
    Definition,
    Earlier,
    Joined,
    KeyPath,
    Parameter,
    Reference,
    Section,
    Space,
    nest,
)
from envelope_engine.spec.formats.placeholders import marking_blanks, without_blanks
from envelope_engine.spec.formats.substitution import Layers
from envelope_engine.spec.formats.tree import Tree, map_text

UNDEFINED: Any = object()


class Unknowable(Exception):
    """Only the driver can read this configuration, since its shape depends on files or on the environment."""


@dataclass(eq=False)
class _Key:
    """All that is written for one key, oldest first. Sections resolve lazily, so they may refer into themselves."""

    definitions: list[Definition] = field(default_factory=list)
    shape: Any = UNDEFINED
    is_known: bool = False
    # The definition that is being resolved. A reference to this key then sees only those before it.
    resolving: int | None = None


class Resolver:
    def __init__(self, layers: Layers, file: Section) -> None:
        self.layers = layers
        self.unused = set(layers.parameters)
        self.root = _Key([Section([nest(tuple(name.split(".")), Parameter(name)) for name in layers.parameters]), file])
        self.active: list[_Key] = []
        self.following: list[Reference] = []
        self.values = self.characters = 0

    def resolve(self) -> Tree:
        try:
            tree: Tree = self._whole(self._shape(self.root))
        except RecursionError:
            raise ConfigError("the references are nested too deeply") from None
        for name in sorted(self.unused):
            self.layers.shadowed.setdefault(name, "the key of that name in the file")
        return dict(map_text(tree, _without_blanks))

    def _whole(self, shape: Any) -> Any:
        self._count(1, len(shape) if isinstance(shape, str) else 0)
        if isinstance(shape, dict):
            if any(child.resolving is not None for child in shape.values()):
                raise self._cycle()
            children = ((name, self._whole(self._shape(child))) for name, child in shape.items())
            return {name: value for name, value in children if value is not UNDEFINED}
        return [self._whole(item) for item in shape] if isinstance(shape, list) else shape

    def _shape(self, key: _Key) -> Any:
        """Text, None, a list of shapes, or a section as its keys by name."""
        if key.resolving is not None:
            return self._merge(key, key.resolving)
        if not key.is_known:
            key.shape, key.is_known = self._merge(key, len(key.definitions)), True
        return key.shape

    def _merge(self, key: _Key, count: int) -> Any:
        sections: list[Section] = []
        outer = key.resolving
        self.active.append(key)
        for key.resolving in reversed(range(count)):
            value = self._evaluate(key.definitions[key.resolving])
            if isinstance(value, Section):
                sections.append(value)
            elif value is not UNDEFINED:
                break
        else:
            value = UNDEFINED
        self.active.pop()
        key.resolving = outer
        return _keys_of(sections[::-1]) if sections else value

    def _evaluate(self, definition: Definition) -> Any:
        if isinstance(definition, list):
            items = (self._evaluate(item) for item in definition)
            return [_keys_of([item]) if isinstance(item, Section) else item for item in items if item is not UNDEFINED]
        if isinstance(definition, Joined):
            return self._join(definition)
        if isinstance(definition, Parameter):
            self.unused.discard(definition.name)
            return self._evaluate(as_definition(self.layers.parameters[definition.name]))
        if isinstance(definition, Earlier):
            return self._evaluate(as_definition(self._whole(self._shape(self.active[-1]))))
        return self._follow(definition) if isinstance(definition, Reference) else definition

    def _follow(self, reference: Reference) -> Any:
        name = ".".join(reference.path)
        if (text := self.layers.from_environment(name)) is not None:
            return text
        self.following.append(reference)
        shapes = map(self._find, dict.fromkeys([(*reference.scope, *reference.path), reference.path]))
        value = self._whole(next((shape for shape in shapes if shape is not UNDEFINED), UNDEFINED))
        self.following.pop()
        if value is not UNDEFINED:
            return self._evaluate(as_definition(value))
        if reference.optional:
            return UNDEFINED
        return self.layers.left_open(name, reference.place)

    def _find(self, path: KeyPath) -> Any:
        shape = self._shape(self.root)
        for name in path:
            if not isinstance(shape, dict) or name not in shape:
                return UNDEFINED
            if shape[name].resolving is not None and shape[name] is not self.active[-1]:
                raise self._cycle()
            shape = self._shape(shape[name])
        return shape

    def _join(self, joined: Joined) -> Any:
        values: list[Any] = [
            marking_blanks(value) if isinstance(piece, Reference) and isinstance(value, str) else value
            for piece in joined.pieces
            if (value := self._evaluate(piece)) is not UNDEFINED
        ]
        solid = [value for value in values if not isinstance(value, Space)]
        if not any(isinstance(value, Section | list) for value in solid):
            if len(values) <= 1 and values == solid:
                return values[0] if values else UNDEFINED
            texts = [value.text if isinstance(value, Space) else "null" if value is None else value for value in values]
            self._count(0, sum(map(len, texts)))
            return "".join(texts)
        if all(isinstance(value, list) for value in solid):
            return [item for value in solid for item in value]
        if all(isinstance(value, Section) for value in solid):
            return Section([entry for value in solid for entry in value.entries])
        if not self.layers.is_complete:
            raise Unknowable
        raise ConfigError(f"{joined.place}: text, lists and sections cannot be joined to each other")

    def _cycle(self) -> ConfigError:
        reference = self.following[-1]
        return ConfigError(f"{reference.place}: ${{{'.'.join(reference.path)}}} is part of a cycle of references")

    def _count(self, values: int, characters: int) -> None:
        self.values, self.characters = self.values + values, self.characters + characters
        if self.values > limits.MAX_VALUES or self.characters > limits.MAX_EXPANDED_CHARACTERS:
            raise limits.too_large()


def _without_blanks(path: str, text: str) -> str:
    try:
        return without_blanks(path, text)
    except ConfigError as error:
        raise error.within(path) from None


def as_definition(value: Any) -> Any:
    if isinstance(value, dict):
        return Section([(name, as_definition(child)) for name, child in value.items()])
    return [as_definition(item) for item in value] if isinstance(value, list) else value


def _keys_of(sections: list[Section]) -> dict[str, _Key]:
    keys: dict[str, _Key] = {}
    for section in sections:
        for name, definition in section.entries:
            keys.setdefault(name, _Key()).definitions.append(definition)
    return keys
