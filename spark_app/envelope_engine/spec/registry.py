"""The one registry of components: from the type that a user writes to its options and its code."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, model_validator

from envelope_engine.spec.errors import suggest
from envelope_engine.spec.model import Model, Reading, is_deferred, key, reading_of


class Options(Model):
    """A component's options. Each kind has one direct subclass, which resolves to the subclass that `type` names."""

    kind: ClassVar[str]
    type_key: ClassVar[str] = "type"

    type: str = key(None, "The component's name.")

    @property
    def is_opaque(self) -> bool:
        """Whether the reader could not look this component up, and so left its options unchecked."""
        return Options in self.__class__.__bases__

    def files(self) -> dict[str, str]:
        """The paths that this component reads or writes, by key."""
        return {}

    @model_validator(mode="wrap")
    @classmethod
    def _resolve(cls, data: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if Options not in cls.__bases__ or not isinstance(data, dict):
            return validate(data)
        name = data.get(cls.type_key)
        if not isinstance(name, str):
            raise ValueError(f"'{cls.type_key}' is required: one of {', '.join(sorted(BUILT_IN[cls.kind]))}")
        entry = _find(cls.kind, name, reading_of(info))
        if entry is None:
            return cls.model_construct(type=name)
        return entry.options.model_validate(data | {cls.type_key: entry.name}, context=info.context)

    def create(self) -> Any:
        """The component that these options configure."""
        entry = _find(self.kind, self.type, Reading())
        assert entry is not None
        return resolve_name(entry.implementation)(self)


OptionsT = TypeVar("OptionsT", bound=Options)


class Component(Generic[OptionsT]):
    """The base of every component's code."""

    def __init__(self: Self, options: OptionsT) -> None:
        self.options = options


@dataclass(frozen=True)
class Entry:
    name: str
    options: type[Options]
    # A name, so that validating never imports pyspark.
    implementation: str


BUILT_IN: dict[str, dict[str, Entry]] = defaultdict(dict)


def built_in(name: str, implementation: str) -> Callable[[type[OptionsT]], type[OptionsT]]:
    def register(options: type[OptionsT]) -> type[OptionsT]:
        BUILT_IN[options.kind][name] = Entry(name, options, f"envelope_engine.{implementation}")
        return options

    return register


def _find(kind: str, name: str, reading: Reading) -> Entry | None:
    known = BUILT_IN[kind]
    if entry := known.get(name.lower()) or known.get(name.upper()):
        return entry
    if reading.defer and is_deferred(name):
        return None
    raise ValueError(f"unknown {kind} type '{name}'{suggest(name, known)}")
