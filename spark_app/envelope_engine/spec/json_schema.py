"""A JSON Schema of the manifests, for editors. It knows keys and choices; `envelope validate` knows the rest."""

import inspect
import re
from typing import Annotated, Any, get_args, get_origin

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.manifests import API_VERSION, PIPELINE_KIND, RUN_KIND, TARGET_KIND
from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_engine.spec.model.steps import STEP_TYPES, Step, TaskStep
from envelope_engine.spec.model.targets import TargetSpec
from envelope_engine.spec.options.base import Model, choices_of
from envelope_engine.spec.options.registry import BUILT_IN, Options

# Any scalar may be a `${name}`, and so text.
SCALARS = {bool: ["boolean", "string"], int: ["integer", "string"], float: ["number", "string"]}


def manifest_schema() -> Tree:
    writer = _Writer()
    kinds = {PIPELINE_KIND: PipelineSpec, TARGET_KIND: TargetSpec, RUN_KIND: RunRequestSpec}
    top: Tree = {"apiVersion": {"const": API_VERSION}, "metadata": {"type": "object", "required": ["name"]}}
    specs = {
        kind: {"properties": top | {"spec": writer.of(model)}, "required": ["metadata", "spec"]}
        for kind, model in kinds.items()
    }
    return writer.document(
        "Envelope Operator's manifests", _by_key("kind", specs) | {"required": ["apiVersion", "kind"]}
    )


def schema_of(model: type[Model], title: str) -> Tree:
    writer = _Writer()
    return writer.document(title, writer.section(model))


class _Writer:
    def __init__(self) -> None:
        self.definitions: Tree = {}

    def document(self, title: str, root: Tree) -> Tree:
        return (
            {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
            | root
            | {"definitions": self.definitions}
        )

    def of(self, annotation: Any) -> Tree:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin not in (list, dict) and (choices := choices_of(annotation)):
            return {"anyOf": [{"enum": choices}, {"type": "string", "pattern": _spellings(choices)}]}
        if origin is list:
            return {"type": ["array", "string"], "items": self.of(arguments[0])}
        if origin is dict:
            inner = self.of(arguments[1])
            is_named = "$ref" in inner
            return {"type": "object"} | ({"patternProperties": {r"^[^.]+$": inner}} if is_named else {})
        if origin is Annotated or arguments:
            return self.of(arguments[0])
        if not (isinstance(annotation, type) and issubclass(annotation, Model)):
            return {"type": SCALARS[annotation]} if annotation in SCALARS else {}
        name = annotation.__name__
        if name not in self.definitions:
            self.definitions[name] = {}
            self.definitions[name] = self._model(annotation)
        return {"$ref": f"#/definitions/{name}"}

    def _model(self, model: type[Model]) -> Tree:
        if model is Step:
            typed = {name: self.section(step) for name, step in STEP_TYPES.items() if step is not TaskStep}
            untyped = {"if": {"not": {"required": ["type"]}}, "then": self.of(STEP_TYPES["data"])}
            choices = _by_key("type", typed | {"data": self.of(STEP_TYPES["data"]), "task": {}})
            return choices | {"allOf": [*choices["allOf"], untyped]}
        if issubclass(model, Options) and Options in model.__bases__:
            # Any other name may be a plugin's.
            return _by_key(model.type_key, {name: self.of(each.options) for name, each in BUILT_IN[model.kind].items()})
        return self.section(model)

    def section(self, model: type[Model]) -> Tree:
        keys = {
            field.alias or name: {"description": field.description or "", "allOf": [self.of(field.annotation)]}
            for name, field in model.model_fields.items()
        }
        keys |= {name: {} for name in model.other_spellings}
        return {"description": inspect.cleandoc(model.__doc__ or "")} | _dotted_or_nested(keys)


def _dotted_or_nested(keys: Tree) -> Tree:
    properties = dict(keys)
    for prefix in sorted({key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)} - keys.keys()):
        under = {key.removeprefix(f"{prefix}."): value for key, value in keys.items() if key.startswith(f"{prefix}.")}
        properties[prefix] = _dotted_or_nested(under)
    sections = [
        key.replace(".", r"\.") for key, value in keys.items() if "$ref" in str(value) or "'object'" in str(value)
    ]
    deeper: Tree = {"patternProperties": {rf"^({'|'.join(sections)})\.": {}}} if sections else {}
    return {"properties": properties, "additionalProperties": False} | deeper


def _by_key(key: str, schemas: Tree) -> Tree:
    return {
        "type": "object",
        "properties": {key: {"anyOf": [{"enum": list(schemas)}, {"type": "string"}]}},
        "allOf": [
            {"if": {"properties": {key: {"const": name}}, "required": [key]}, "then": schema}
            for name, schema in schemas.items()
        ]
        or [{}],
    }


def _spellings(choices: list[str]) -> str:
    """Any letter case, or a parameter."""

    def either(letter: str) -> str:
        return f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else "[-_]" if letter in "-_" else letter

    return rf"\$\{{|^({'|'.join(''.join(map(either, choice)) for choice in choices)})$"
