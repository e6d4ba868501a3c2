"""An Envelope or DataQuality file as manifests that give the same results."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envelope_engine.authoring.credentials import Credentials
from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.config_files import read_config
from envelope_engine.spec.formats.placeholders import CLOSE, OPEN, PLACEHOLDER, SQL_REGION, reference, sql_parameters
from envelope_engine.spec.formats.redaction import SECRET_NAME, Redactor
from envelope_engine.spec.formats.substitution import Layers
from envelope_engine.spec.formats.text_files import ConfigFormat
from envelope_engine.spec.formats.tree import Tree, flatten, map_text
from envelope_engine.spec.loading.envelope_files import SECTIONS, read_file
from envelope_engine.spec.loading.pipelines import bind_targets, read_pipeline
from envelope_engine.spec.loading.step_trees import loops_around_steps, steps_by_name
from envelope_engine.spec.model.manifests import PIPELINE_KIND, TARGET_KIND, Manifest, resource_name
from envelope_engine.spec.model.pipeline import Surroundings
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.registry import built_in_named

# HOCON's values are all text. Those of these keys read better without quotes.
SWITCH = re.compile(r"(enabled|header|blocking|infer-schema|small|stream|result|manage)$")


@dataclass(frozen=True)
class Converted:
    manifests: list[Manifest]
    # The keys that the pipeline's Secret must have, each with where its value stood.
    secret_keys: Mapping[str, str]
    warnings: list[str]


class _Open(Layers):
    """Keeps a reference to these names, and to any that the file does not define."""

    def __init__(self, kept: Mapping[str, str]) -> None:
        super().__init__({}, {}, {}, Redactor())
        self.kept, self.unknown = kept, set[str]()

    def from_environment(self, name: str) -> str | None:
        self.referenced.add(name)
        return reference(name) if name in self.kept else None

    def left_open(self, name: str, place: str) -> str:
        self.unknown.add(name)
        return reference(name)


def convert(name: str, text: str, file_format: ConfigFormat, folder: Path, redact: Redactor) -> Converted:
    credentials, first, warnings = Credentials(), _Open({}), list[str]()
    whole = read_config(text, file_format, folder, first, [])
    redact.hide_written_secrets(whole)
    variables = _variables(whole, first)
    spec = read_file(None, text, file_format, folder, _Open(variables), warnings)
    for optional in sorted(first.referenced - first.unknown - _paths(whole)):
        warnings.append(f"${{?{optional}}} is taken as unset; to keep it, make it a parameter with a default")
    spec = {"parameters": variables} | _with_old_meanings(spec, warnings)
    for secret in [each for each in variables if SECRET_NAME.search(each)]:
        credentials.replace_variable(secret, variables.pop(secret))
    spec = _with_placeholders(credentials.moved_out(spec))
    targets = _targets(name, spec.pop("targets", []))
    env = [
        {"name": key, "valueFrom": {"secretKeyRef": {"name": f"{name}-secrets", "key": key}}}
        for key in credentials.keys
    ]
    spec = {key: _tidy(value, key, 1) for key, value in spec.items() if value} | (
        {"spark": {"env": env}} if env else {}
    )
    pipeline = Manifest(PIPELINE_KIND, name, spec)
    bind_targets(read_pipeline(pipeline, Surroundings(environment=None), Redactor()), targets)
    for needed in sorted(first.unknown - credentials.renamed.keys()):
        warnings.append(f"${{{needed}}} has no value in the file; pass -p {needed}=VALUE, or add it to 'parameters'")
    return Converted([pipeline, *targets], credentials.keys, warnings)


def _with_old_meanings(spec: Tree, warnings: list[str]) -> Tree:
    """Writes out what Envelope does by default, and a manifest only when asked."""
    settings = flatten(spec.get("application", {})).get("spark.conf.spark.sql.sources.partitionOverwriteMode", "")
    steps = steps_by_name(spec.get("steps", {}))
    for name, step in steps.items():
        keys = flatten(step) if isinstance(step, dict) else {}
        drops_partitions = "overwrite" in str(keys.get("planner.type")).lower() and str(settings).lower() != "dynamic"
        written = {key.removeprefix("output."): value for key, value in keys.items() if key.startswith("output.")}
        if (entry := built_in_named("output", str(written.get("type")))) and issubclass(entry.options, OutputOptions):
            defaults = entry.options.envelope_defaults(written, drops_partitions)
            if added := {key: value for key, value in defaults.items() if key not in written}:
                steps[name] = step | {"output": step.get("output", {}) | added}
        if re.search(r"[*?\[].*=|=.*[*?\[]", str(keys.get("input.path"))):
            warnings.append(f"steps.{name}: in a manifest, the partition folders that a glob matches become columns")
    return spec | {"steps": steps} if steps else spec


def _paths(tree: Tree) -> set[str]:
    return {".".join(key.split(".")[:length]) for key in flatten(tree) for length in range(1, key.count(".") + 2)}


def _variables(whole: Tree, first: _Open) -> dict[str, str]:
    """The file's own values that become parameters. A DataQuality file's are needed to translate it."""
    if "Sources" in whole and "steps" not in whole:
        return {}
    # Loops and queries have parameters of their own, which may have the same names.
    later = {match[2] for match in PLACEHOLDER.finditer(str(whole))}
    outside = flatten({key: value for key, value in whole.items() if key not in SECTIONS})
    return {k: v for k, v in outside.items() if isinstance(v, str) and k in first.referenced and k not in later}


def _with_placeholders(spec: Tree) -> Tree:
    """In HOCON, `${name}` inside quotes is text unless a loop or the query fills it. In YAML that is `$${name}`."""
    steps = steps_by_name(spec.get("steps", {}))
    around = loops_around_steps(steps)

    def respell(tree: Any, filled_later: set[str] | None) -> Any:
        def one(match: re.Match[str]) -> str:
            return match[0] if filled_later is None or match[2] in filled_later else f"${match[0]}"

        def spelt(path: str, text: str) -> str:
            if f"${OPEN}" in text:
                raise ConfigError(
                    f"{path}: a manifest cannot hold a '$' just before a reference; put the '$' in its value"
                )
            return PLACEHOLDER.sub(one, text).replace(OPEN, "${").replace(CLOSE, "}")

        return map_text(tree, spelt)

    for name, step in steps.items():
        own = sql_parameters(step) | {str(loop.get("parameter")) for loop in around[name]}
        steps[name] = respell(step, None if any("step" in loop for loop in around[name]) else own)
    return {key: steps if key == "steps" else respell(value, set()) for key, value in spec.items()}


def _targets(pipeline: str, written: Any) -> list[Manifest]:
    if not isinstance(written, list) or not all(isinstance(entry, dict) for entry in written):
        raise ConfigError("Targets: expected a list of sections")
    targets: dict[str, Manifest] = {}
    for index, entry in enumerate(written):
        name = resource_name(f"{pipeline}-{entry.get('id') or entry.get('type')}")
        name += f"-{index}" * (name in targets)
        # Without one, a SYSTEM target's file would be named after the resource.
        stem = {"id": "SYSTEM"} if str(entry.get("type")).upper() == "SYSTEM" else {}
        targets[name] = Manifest(TARGET_KIND, name, {"pipelineRef": {"name": pipeline}} | stem | entry)
    return list(targets.values())


def _tidy(value: Any, key: str, depth: int) -> Any:
    """Without empty keys, with plain numbers, and with `a: {b: 1}` as `a.b: 1` inside a component."""
    if isinstance(value, list):
        return [_tidy(item, "", depth + 1) for item in value]
    if isinstance(value, str):
        if key.endswith("literal") and not any(
            "\n" in r[0] for r in SQL_REGION.finditer(value) if r.lastgroup != "comment"
        ):
            return textwrap.dedent(value).strip()
        if re.fullmatch(r"0|-?[1-9][0-9]{0,8}", value):
            return int(value)
        return value == "true" if value in ("true", "false") and SWITCH.search(key) and depth > 2 else value
    if not isinstance(value, dict):
        return value
    tidied = {}
    for name, child in value.items():
        while (
            isinstance(child, dict)
            and len(child) == 1
            and "type" not in child
            and key not in ("steps", "quality", "config", "")
        ):
            [(inner, child)] = child.items()
            name = f"{name}.{inner}"
        if child is not None:
            tidied[name] = _tidy(child, name, depth + 1)
    return tidied
