"""The base of every specification model: dotted or nested keys, no unknown keys, readable errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from envelope_engine.core.errors import MAX_PROBLEMS, ConfigError
from envelope_engine.core.suggestions import nearest, suggest
from envelope_engine.spec.formats.tree import Tree, as_text, by_name, flatten, put

T = TypeVar("T")

Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Number = Annotated[float, Field(allow_inf_nan=False)]
TextMap = Annotated[dict[str, Text], BeforeValidator(lambda tree: flatten(tree) if isinstance(tree, dict) else tree)]
Named = Annotated[dict[str, T], BeforeValidator(by_name)]


@dataclass(frozen=True)
class Reading:
    """What the reader of a specification may do and know."""

    # The operator never imports a plugin.
    plugins: bool = True
    # The pipeline names an image, which may hold plugins that the operator has never heard of.
    own_image: bool = False
    # A value that still holds ${...} is checked later, by the driver or when its loop unrolls.
    defer: bool = False
    # `application.paths.base`.
    base: str | None = None


class SeveralProblems(ValueError):
    """From a validator. Each is `key: cause`, with a key within the model."""


def key(name: str | None, description: str, default: Any = ..., **constraints: Any) -> Any:
    """A field. `name` is the key that users write, where it differs from the attribute."""
    if default in ([], {}):  # pydantic would make a deep copy each time.
        constraints |= {"default_factory": type(default), "json_schema_extra": {"default": default}}
        return Field(alias=name, description=description, **constraints)
    return Field(default, alias=name, description=description, **constraints)


def is_deferred(value: Any) -> bool:
    if isinstance(value, list):
        return any(is_deferred(item) for item in value)
    return isinstance(value, str) and "${" in value


def reading_of(info: ValidationInfo) -> Reading:
    return info.context or Reading()


class Model(BaseModel):
    # Building on first use keeps start-up short.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    # Envelope's keys that do not exist here, each with the reason.
    refused: ClassVar[Mapping[str, str]] = {}
    # Keys that `gather` turns into declared ones.
    other_spellings: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def read(cls, data: Any, reading: Reading | None = None, path: str = "") -> Self:
        try:
            return cls.model_validate(data, context=reading)
        except ValidationError as error:
            details = error.errors(include_url=False)
            described = (_describe(detail, path, index < MAX_PROBLEMS) for index, detail in enumerate(details))
            raise ConfigError(*chain.from_iterable(described)) from None

    @classmethod
    def gather(cls, data: Tree) -> Tree:
        """Regroup dotted and nested keys under the keys that this model declares."""
        keys, prefixes = _declared_keys(cls)
        gathered: Tree = {}

        def place(path: str, value: Any) -> None:
            if reason := cls.refused.get(path.partition(".")[0]):
                raise ValueError(f"'{path}': {reason}")
            if path in keys:
                if value is not None:
                    put(gathered, path, value)
            elif owner := max((name for name in keys if path.startswith(f"{name}.")), key=len, default=None):
                put(gathered, owner, {path[len(owner) + 1 :]: value})
            elif path in prefixes and isinstance(value, dict):
                for child_key, child in value.items():
                    place(f"{path}.{child_key}", child)
            else:
                under = next(iter(flatten(value, f"{path}.")), path) if isinstance(value, dict) else path
                gathered[path] = value if isinstance(value, _Unknown) else _Unknown(keys, under)

        for name, value in data.items():
            place(name, value)
        return gathered

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, data: Any) -> Any:
        return cls.gather(data) if isinstance(data, dict) else data

    @field_validator("*", mode="wrap")
    @classmethod
    def _leniently(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        try:
            return validate(value)
        except ValidationError as error:
            # A parameter gives text, and so never a section or a list.
            could_fit = all(each["type"] not in ("model_type", "dict_type", "list_type") for each in error.errors())
            if reading_of(info).defer and is_deferred(value) and could_fit:
                return value
            choices = choices_of(cls.model_fields[info.field_name or ""].annotation)
            if not (choices and isinstance(value, str)):
                raise
            for choice in choices:
                if choice.casefold() == value.casefold():
                    return choice
            raise ValueError(f"unknown value '{value}'{suggest(value, choices)}") from None

    def written(self, *attributes: str) -> list[str]:
        """The keys, among these attributes, that the user wrote."""
        fields = type(self).model_fields
        return [fields[name].alias or name for name in attributes if name in self.model_fields_set]

    def require(self, why: str, *attributes: str) -> None:
        for name in attributes:
            if name not in self.model_fields_set:
                raise ValueError(f"'{type(self).model_fields[name].alias or name}' is required {why}")

    def forbid(self, why: str, *attributes: str) -> None:
        if written := self.written(*attributes):
            raise ValueError(f"'{written[0]}' cannot be used {why}")

    def exactly_one(self, *attributes: str) -> None:
        if len(self.written(*attributes)) != 1:
            names = (f"'{type(self).model_fields[name].alias or name}'" for name in attributes)
            raise ValueError(f"set exactly one of {' and '.join(names)}")


def choices_of(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for arg in get_args(annotation) if get_origin(arg) is Literal for choice in get_args(arg)]


@dataclass(frozen=True)
class _Unknown:
    """Takes the place of an unknown key's value, to carry the known keys into the error."""

    known: frozenset[str]
    # The whole of a misspelt dotted key, which some formats have already nested.
    dotted: str


@cache
def _declared_keys(model: type[Model]) -> tuple[frozenset[str], frozenset[str]]:
    keys = frozenset(field.alias or name for name, field in model.model_fields.items())
    return keys, frozenset(name[:index] for name in keys for index, letter in enumerate(name) if letter == ".")


def _describe(error: ErrorDetails, path: str, with_hint: bool) -> list[str]:
    # A task's keys are written beside its step's own, not under `task`.
    for part in (part for index, part in enumerate(error["loc"]) if part != "task" or index not in (0, 2)):
        path += f"[{part}]" if isinstance(part, int) else f".{part}" if path else part
    given = error["input"]
    if isinstance(several := error.get("ctx", {}).get("error"), SeveralProblems):
        return [f"{path}.{problem}".removeprefix(".") for problem in several.args]
    if isinstance(given, _Unknown):
        written = given.dotted if with_hint and nearest(given.dotted, given.known, 0.75) else str(error["loc"][-1])
        path += written.removeprefix(str(error["loc"][-1]))
        cause = "unknown key" + (suggest(written, given.known) if with_hint else "")
    elif error["type"] == "missing":
        cause = "this key is required"
    elif error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        cause = f"expected a section of keys, not {_sketch(given)}"
    elif error["type"] == "list_type":
        cause = f"expected a list such as [a, b], not {_sketch(given)}"
    elif error["type"] == "string_type" and isinstance(given, bool):
        cause = "expected text; put it in quotes, because YAML reads y, n, yes, no, on and off as true or false"
    else:
        cause = f"{error['msg'][0].lower()}{error['msg'][1:]}, not {_sketch(given)}"
    return [f"{path}: {cause}" if path else cause]


def _sketch(value: Any) -> str:
    if isinstance(value, dict):
        return "a section"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if value is None:
        return "nothing"
    # Long text is not cut, because a part of a secret would escape redaction.
    return repr(value) if len(str(value)) <= 200 else "a long text"
