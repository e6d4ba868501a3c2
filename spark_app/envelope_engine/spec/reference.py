"""The reference of every key, generated from the models: python -m envelope_engine.spec.reference"""

import inspect
import json
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo

from envelope_engine.spec.formats import limits
from envelope_engine.spec.model.cases import Case
from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_engine.spec.model.steps import STEP_TYPES, Step
from envelope_engine.spec.model.targets import TargetSpec
from envelope_engine.spec.options.base import Model, choices_of
from envelope_engine.spec.options.plugins import KINDS
from envelope_engine.spec.options.registry import BUILT_IN, Options
from envelope_engine.spec.options.udfs import UdfOptions

INTRODUCTION = """<!-- Generated from the models by `make generate`. -->
# Reference

Every key may be written dotted (`query.literal: x`) or nested (`query: {literal: x}`). An unknown key is an error.
Types and the values listed here may be in any letter case. `[]` marks the items of a list."""
SCALARS = {bool: "boolean", int: "integer", float: "number", str: "text", date: "date"}
LIMITS = {
    "Bytes in a configuration, with its includes": limits.MAX_CONFIG_BYTES,
    "Levels of nesting": limits.MAX_DEPTH,
    "Values, once aliases and references are expanded": limits.MAX_VALUES,
    "Characters, likewise": limits.MAX_EXPANDED_CHARACTERS,
    "Includes": limits.MAX_INCLUDES,
    "Steps, once loops are unrolled": limits.MAX_STEPS,
    "Loops": limits.MAX_LOOPS,
    "Iterations of one loop": limits.MAX_ITERATIONS,
    "Metrics": limits.MAX_METRICS,
    "Checks": limits.MAX_CHECKS,
    "Groups of one metric": limits.MAX_GROUPS,
}


def reference() -> str:
    parts = [
        INTRODUCTION,
        *_section("## EnvelopePipeline `spec`", PipelineSpec),
        *_section("## DQTarget `spec`", TargetSpec),
        *_section("## EnvelopeRun `spec`", RunRequestSpec),
        *_section("## Test cases", Case),
    ]
    parts.append("## Steps")
    for name, step in STEP_TYPES.items():
        parts += _section(f"### Step `{name}`", step)
    for kind in KINDS:
        if BUILT_IN[kind]:
            parts.append(f"## {kind.capitalize()}s")
        for name, entry in sorted(BUILT_IN[kind].items()):
            parts += _section(f"### {kind.capitalize()} `{name}`", entry.options)
    parts += _section("## Udfs", UdfOptions)
    rows = "\n".join(f"| {what} | {most:,} |" for what, most in LIMITS.items())
    return "\n\n".join([*parts, "## Limits", f"| What | At most |\n| --- | --- |\n{rows}"]) + "\n"


def _section(heading: str, model: type[Model]) -> list[str]:
    rows = list(_rows(model, ""))
    table = ["\n".join(["| Key | Takes | Default | Meaning |", "| --- | --- | --- | --- |", *rows])] if rows else []
    return [heading, inspect.cleandoc(model.__doc__ or ""), *table]


def _rows(model: type[Model], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        if key == "type" and issubclass(model, Options | Step):
            continue
        takes, inner = _takes(field.annotation)
        if inner:
            yield from _rows(inner, f"{key}{'[]' * takes.startswith('list')}{'.NAME' * takes.startswith('map')}.")
        else:
            meaning = (field.description or "").replace("|", "\\|")
            yield f"| `{'class' if key == 'task' else key}` | {takes} | {_default(field)} | {meaning} |"


def _takes(annotation: Any) -> tuple[str, type[Model] | None]:
    """What a key takes, in words, and the model whose keys lie under it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin not in (list, dict) and (choices := choices_of(annotation)):
        return ", ".join(f"`{choice}`" for choice in choices), None
    if origin in (list, dict):
        takes, inner = _takes(arguments[-1])
        return f"{'list' if origin is list else 'map'} of {takes}", inner
    if origin is Annotated or arguments:
        return _takes(arguments[0])
    if annotation in SCALARS or annotation is Any:
        return SCALARS.get(annotation, "anything"), None
    if issubclass(annotation, Options | Step):
        kind = getattr(annotation, "kind", "step")
        return f"[{kind}](#{kind.replace(' ', '-')}s)", None
    return "section", annotation


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, Options):
        return f"`{field.default.type}`"
    return "" if field.default_factory or field.default in (None, [], {}, "") else f"`{json.dumps(field.default)}`"


if __name__ == "__main__":
    print(reference(), end="")
