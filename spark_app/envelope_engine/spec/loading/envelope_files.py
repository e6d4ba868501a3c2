"""An Envelope or DataQuality file as the sections of a specification."""

from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import nearest
from envelope_engine.spec.formats.config_files import read_config
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.formats.substitution import Layers
from envelope_engine.spec.formats.text_files import ConfigFormat
from envelope_engine.spec.formats.tree import Tree, flatten
from envelope_engine.spec.loading import dataquality_files

SECTIONS = ("application", "steps", "udfs", "quality")
STEP_KEYS = {"input", "deriver", "planner", "output", "dependencies"}
VALIDATION_SWITCH = {"validation.enabled"}


def read_file(
    today: date | None, text: str, file_format: ConfigFormat, folder: Path, layers: Layers, warnings: list[str]
) -> Tree:
    tree = _without_validation_switch(read_config(text, file_format, folder, layers, warnings), warnings)
    layers.redactor.hide_written_secrets(tree)
    sections = dataquality_files.SECTIONS if "Sources" in tree and "steps" not in tree else SECTIONS
    layers.referenced.update(name for name in layers.parameters if name.partition(".")[0] in sections)
    known = {name.partition(".")[0] for name in (*layers.referenced, *layers.parameters)}
    for name, value in tree.items():
        if name not in sections and name.partition(".")[0] not in known:
            warnings.append(_unused(name, value, sections))
    if sections is not SECTIONS:
        return dataquality_files.translate(tree, today, warnings)
    return {name: tree[name] for name in SECTIONS if name in tree}


def trailing_parameters(text: str) -> Tree:
    """Envelope's own way to pass parameters: one last argument such as `a=1,b=2`, in HOCON or JSON."""
    try:
        return flatten(read_config(text, "hocon", Path(), Layers({}, {}, {}, Redactor()), []))
    except ConfigError as error:
        raise error.within("the parameters after the file") from None


def _unused(name: str, value: Any, sections: Collection[str]) -> str:
    """Other top-level keys are the file's variables. One that nothing uses may be a mistake."""
    if section := nearest(name, sections, cutoff=0.8):
        raise ConfigError(f"{name}: unknown key; did you mean '{section}'?")
    if isinstance(value, dict) and STEP_KEYS & value.keys():
        raise ConfigError(f"{name}: unknown key; it looks like a step, so check that it stands inside 'steps {{ }}'")
    return f"nothing refers to the top-level key '{name}'"


def _without_validation_switch(tree: Any, warnings: list[str]) -> Any:
    """Envelope lets any section turn validation off. An unknown key is always an error here."""
    if not isinstance(tree, dict):
        return tree
    switch = tree.get("configuration")
    if isinstance(switch, dict) and flatten(switch).keys() == VALIDATION_SWITCH:
        warnings.append("configuration.validation.enabled has no effect: the configuration is always validated")
        tree = {name: value for name, value in tree.items() if name != "configuration"}
    return {name: _without_validation_switch(value, warnings) for name, value in tree.items()}
