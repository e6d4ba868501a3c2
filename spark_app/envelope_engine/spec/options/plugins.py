"""Finding components outside this package: by Python class path, or by entry point."""

import inspect
import re
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pkgutil import resolve_name
from typing import Any

# Per kind: the group of entry points, and the class that a plugin extends.
KINDS = {
    "input": ("envelope.inputs", "sdk.inputs:Input"),
    "translator": ("envelope.translators", "sdk.translators:Translator"),
    "schema": ("envelope.schemas", "sdk.schemas:Schema"),
    "deriver": ("envelope.derivers", "sdk.derivers:Deriver"),
    "rule": ("envelope.rules", "sdk.rules:DatasetRule"),
    "planner": ("envelope.planners", "sdk.planners:Planner"),
    "time model": ("envelope.time_models", "sdk.time_models:TimeModel"),
    "output": ("envelope.outputs", "sdk.outputs:Output"),
    "serializer": ("envelope.serializers", "sdk.serializers:Serializer"),
    "repetition": ("envelope.repetitions", "sdk.repetitions:Repetition"),
    "config loader": ("envelope.config_loaders", "spec.loading.config_loader:ConfigLoader"),
    "task": ("envelope.tasks", "sdk.tasks:Task"),
    "event handler": ("envelope.event_handlers", "sdk.event_handlers:EventHandler"),
    "udf": ("envelope.udfs", "sdk.udfs:Udf"),
}
JAVA_PACKAGES = ("com.", "org.", "net.", "io.", "it.")


@cache
def installed(kind: str) -> EntryPoints:
    return entry_points(group=KINDS[kind][0])


def is_class_path(name: str) -> bool:
    return bool(re.fullmatch(r"\w+([.:][\w$]+)+", name))


def load_plugin(kind: str, name: str) -> Any:
    """The plugin's class. Raises ValueError with the cause."""
    base = resolve_name(f"envelope_engine.{KINDS[kind][1]}")
    try:
        found = installed(kind)[name].load() if name in installed(kind).names else resolve_name(name)
    except Exception as error:
        if name.startswith(JAVA_PACKAGES):
            raise ValueError(
                f"'{name}' looks like a Java class, which cannot run here; "
                f"write it as a Python class that extends envelope_engine.plugin.{base.__name__}"
            ) from None
        raise ValueError(f"the {kind} '{name}' cannot be imported: {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"'{name}' must be a class that extends envelope_engine.plugin.{base.__name__}")
    if inspect.isabstract(found):
        raise ValueError(f"'{name}' does not implement {', '.join(sorted(vars(found)['__abstractmethods__']))}")
    return found
