"""The one registry of components: from the type that a user writes to its options and its code."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, create_model, model_validator

from envelope_engine.core.suggestions import nearest, suggest
from envelope_engine.spec.options import plugins, unsupported
from envelope_engine.spec.options.base import Model, Reading, is_deferred, key, reading_of
from envelope_engine.spec.options.datasets import DatasetName, named_by

# Envelope also takes its own components by class name. Our classes have the same names.
ENVELOPE_PACKAGE = "com.cloudera.labs.envelope."
# The options that may differ from their defaults, each with the values that it may take, or with None for any.
Allowed = dict[str, Collection[object] | None]
EVERY_OPTION: Allowed = {"*": None}


def any_value(*options: str) -> Allowed:
    return dict.fromkeys(options)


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

    def addresses(self) -> list[str]:
        """What it reads or writes, as paths that are equal or nested where the data is the same."""
        return list(self.files().values())

    def datasets(self) -> list[DatasetName]:
        """The same, for lineage."""
        return list(map(named_by, self.addresses()))

    @property
    def gives_its_dataset(self) -> bool:
        """False for an input that runs a query on them."""
        return True

    def connectors(self) -> set[str]:
        """The connectors, with their jars, that it needs on Spark from the start, besides that of its paths."""
        return set()

    @model_validator(mode="wrap")
    @classmethod
    def _resolve(cls, data: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if Options not in cls.__bases__ or not isinstance(data, dict):
            return validate(data)
        name = data.get(cls.type_key)
        if not isinstance(name, str):
            raise ValueError(f"'{cls.type_key}' is required{suggest('', BUILT_IN[cls.kind])}")
        entry = _find(cls, name, reading_of(info))
        if entry is None:
            return cls.model_construct(type=name)
        return entry.options.model_validate(data | {cls.type_key: entry.name}, context=info.context)

    def create(self) -> Any:
        """The component that these options configure."""
        entry = BUILT_IN[self.kind].get(self.type)
        return (resolve_name(entry.implementation) if entry else plugins.load_plugin(self.kind, self.type))(self)


OptionsT = TypeVar("OptionsT", bound=Options)


class Component(Generic[OptionsT]):
    """The base of every component's code."""

    def __init__(self, options: OptionsT) -> None:
        self.options = options


@dataclass(frozen=True)
class Entry:
    name: str
    options: type[Options]
    # A name, so that validating never imports pyspark.
    implementation: str
    # None if it needs Spark.
    native: Allowed | None = None


BUILT_IN: dict[str, dict[str, Entry]] = defaultdict(dict)


def built_in(
    name: str, implementation: str, native: Allowed | None = None
) -> Callable[[type[OptionsT]], type[OptionsT]]:
    """With `native`, the native runtime may run the component. A test fails unless each entry has a parity case."""

    def register(options: type[OptionsT]) -> type[OptionsT]:
        allowed = any_value(*options.model_fields.keys() - {"type"}) if native is EVERY_OPTION else native
        BUILT_IN[options.kind][name] = Entry(name, options, f"envelope_engine.{implementation}", allowed)
        return options

    return register


def built_in_named(kind: str, name: str) -> Entry | None:
    """By its type, or by Envelope's name for its class."""
    if not name.startswith(ENVELOPE_PACKAGE):
        return BUILT_IN[kind].get(name.lower())
    ending = f":{name.rpartition('.')[2].lower()}"
    return next((each for each in BUILT_IN[kind].values() if each.implementation.lower().endswith(ending)), None)


def _find(base: type[Options], name: str, reading: Reading) -> Entry | None:
    """None where this reader cannot tell, and leaves the component to the driver or to its loop."""
    kind, known = base.kind, BUILT_IN[base.kind]
    if entry := built_in_named(kind, name):
        return entry
    if reading.defer and is_deferred(name):
        return None
    if not reading.plugins:
        if plugins.is_class_path(name) or (reading.own_image and not nearest(name, known, cutoff=0.8)):
            return None
    elif plugins.is_class_path(name) or name in plugins.installed(kind).names:
        return Entry(name, _options_of(plugins.load_plugin(kind, name), base), name)
    if message := unsupported.MESSAGES.get((kind, name.lower())):
        raise ValueError(message)
    names = [*known, *(plugins.installed(kind).names if reading.plugins else ())]
    raise ValueError(f"unknown {kind} type '{name}'{suggest(name, names)}")


@cache
def _options_of(plugin: type, base: type[Options]) -> type[Options]:
    options: type[Options] = getattr(plugin, "Options", base)
    if not (isinstance(options, type) and issubclass(options, base)):
        raise ValueError(f"{plugin.__name__}.Options must extend {base.__name__}")
    return create_model(f"{plugin.__name__}Options", __base__=base) if options is base else options
