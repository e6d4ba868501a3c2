"""From an EnvelopePipeline manifest to a resolved, validated pipeline."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, tzinfo
from pathlib import Path
from typing import Any

from envelope_engine.core.errors import MAX_PROBLEMS, ConfigError, collecting
from envelope_engine.core.suggestions import nearest, suggest
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.placeholders import Lookup, fill
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.formats.substitution import Layers, Substitution
from envelope_engine.spec.formats.text_files import format_of
from envelope_engine.spec.formats.tree import Tree, flatten, map_text
from envelope_engine.spec.loading.short_forms import NO_FILES, add_dependencies, with_sql_derivers, with_step_checks
from envelope_engine.spec.loading.step_trees import loops_around_steps, steps_by_name, substitute_step
from envelope_engine.spec.model.logical_time import logical_parameters, shifted_parameter
from envelope_engine.spec.model.manifests import Manifest
from envelope_engine.spec.model.pipeline import ConfigSource, Pipeline, PipelineSpec, Surroundings, base_of
from envelope_engine.spec.model.pods import IMAGE_WORKING_DIR, SparkPods
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.run_policy import POLICY_KEYS
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.model.targets import Target, TargetSpec
from envelope_engine.spec.options.base import Reading, is_deferred
from envelope_engine.spec.validation.graph_rules import check_graph
from envelope_engine.spec.validation.partial_validation import further_problems
from envelope_engine.spec.validation.path_rules import check_paths
from envelope_engine.spec.validation.stream_rules import stream_problems

NOT_SUBSTITUTED = ("parameters", "spark", "config", "configFormat", "launcher", *POLICY_KEYS)


def bind_targets(pipeline: Pipeline, manifests: Sequence[Manifest]) -> Pipeline:
    """With the targets that choose it. Their paths may use its parameters."""
    complete = pipeline.substitution.layers.is_complete
    targets = list(pipeline.targets)
    for manifest in manifests:
        if read_target(manifest).binds(pipeline.name, pipeline.labels):
            try:
                resolved = pipeline.substitution.apply(manifest.spec, "")
                spec = TargetSpec.read(resolved, Reading(defer=not complete, base=pipeline.base))
            except ConfigError as error:
                raise error.within(f"target '{manifest.name}'") from None
            targets.append(Target(manifest.name, spec, pipeline.name))
    _check_target_files(targets)
    bound = replace(pipeline, targets=targets)
    working_dir = str(Path.cwd()) if complete else pipeline.spec.spark.working_dir or IMAGE_WORKING_DIR
    check_paths(pipeline.graph, bound.folders, working_dir, follows_links=complete)
    return bound


def read_target(manifest: Manifest) -> TargetSpec:
    limits.check_tree(manifest.spec)
    spec = TargetSpec.read(manifest.spec, Reading(defer=True))
    return _alerts_are_plain(spec)


def _alerts_are_plain(spec: TargetSpec) -> TargetSpec:
    if is_deferred(spec.mailing_list):
        raise ConfigError("mailingList: write the addresses out; the operator sends the mail and has no parameters")
    if is_deferred(
        [spec.type, spec.repeat_interval, *spec.check_list, *(vars(spec.webhook).values() if spec.webhook else ())]
    ):
        raise ConfigError("only 'id' and 'config' may use parameters; the operator sends the alerts and has none")
    return spec


def _own_targets(written: object, pipeline: str, quality: Quality, reading: Reading) -> list[Target]:
    """The `Targets` of a DataQuality file."""
    if not isinstance(written, list) or not all(isinstance(entry, dict) for entry in written):
        raise ConfigError("Targets: expected a list of sections")
    targets: list[Target] = []
    for index, entry in enumerate(written):
        try:
            spec = _alerts_are_plain(TargetSpec.read(entry | {"pipelineRef": {"name": pipeline}}, reading))
            spec.check_ids_exist(quality.check_ids)
        except ConfigError as error:
            raise error.within(f"Targets[{index}]") from None
        name = spec.id or spec.type
        taken = any(target.name == name for target in targets)
        targets.append(Target(f"{name}-{index}" if taken else name, spec, pipeline, is_own=True))
    return targets


def with_config_inlined(manifest: Manifest, config_map: Callable[[str], Tree | None]) -> Manifest:
    """Replaces `configFrom` with the text that it names. `config_map` gives a ConfigMap's data."""
    written = _gather(manifest)
    if "configFrom" not in written:
        return manifest
    if "config" in written:
        raise ConfigError("set only one of 'config' and 'configFrom'")
    source = ConfigSource.read(written.pop("configFrom"), path="configFrom")
    if (data := config_map(source.name)) is None:
        raise ConfigError(f"configFrom.name: there is no ConfigMap '{source.name}'")
    if source.entry not in data:
        raise ConfigError(f"configFrom.key: the ConfigMap has no key '{source.entry}'{suggest(source.entry, data)}")
    return replace(manifest, spec={"config": data[source.entry], "configFormat": format_of(source.entry)} | written)


def read_pipeline(manifest: Manifest, surroundings: Surroundings, redactor: Redactor) -> Pipeline:
    started = time.perf_counter_ns()
    written, warnings = _gather(manifest), list[str]()
    redactor.hide_written_secrets({key: value for key, value in manifest.spec.items() if key != "config"})
    plain = {name: written[name] for name in ("launcher", *POLICY_KEYS) if name in written}
    zone = PipelineSpec.read(plain).zone if "timeZone" in plain else UTC
    moment = surroundings.logical_time or datetime.now(zone)
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    layers = _layers(written, surroundings, moment, zone, redactor)
    if "sql.folder" in written:
        raise ConfigError(f"sql.folder: {NO_FILES}")
    document = {name: value for name, value in written.items() if name not in NOT_SUBSTITUTED}
    substitution = Substitution(layers, document, surroundings.parameters)
    resolved = substitution.apply({name: value for name, value in document.items() if name != "steps"}, "")
    from_file = _read_config(moment.date(), manifest, written, layers, warnings) if "config" in written else {}
    own_targets = (from_file or {}).pop("targets", [])
    steps = steps_by_name(document.get("steps", (from_file or {}).get("steps", {})))
    queries, loops_around = with_sql_derivers(steps), loops_around_steps(steps)
    problems: list[str] = []
    for name, step in steps.items() if "config" not in written else ():
        with collecting(problems):
            steps[name] = substitute_step(name, step, loops_around[name], substitution)
        if len(problems) > MAX_PROBLEMS:
            raise ConfigError(*problems)
    resolved = _over(resolved, from_file or {}) | {"steps": steps}
    if surroundings.loaded:
        resolved = _with_loaded(resolved, surroundings.loaded)
        steps = resolved["steps"]
        queries += with_sql_derivers(steps)
    warnings += add_dependencies(steps, queries)
    redactor.hide_written_secrets(resolved)
    redactor.hide_parts(layers.values_used())

    pods = _pods_tree(written, layers.parameters, layers.computed)
    partial = not layers.is_complete
    reading = Reading(
        plugins=surroundings.environment is not None,
        base=base_of(resolved),
        own_image="image" in pods,
        defer=partial or any(loops_around.values()) or bool(problems),
    )
    with collecting(problems):
        spec = PipelineSpec.read(resolved | plain | {"spark": pods, "parameters": written.get("parameters")}, reading)
        graph = StepGraph(spec.steps, may_read_files=surroundings.environment is not None)
        spec = with_step_checks(spec, graph, resolved.get("quality"), reading)
    if problems:
        raise ConfigError(*problems, *further_problems(steps, resolved.get("quality"), reading))
    if from_file is not None and not (partial and spec.application.config_loader):
        check_graph(graph, spec.quality)
        unknown = any(
            isinstance(step, DataStep) and step.input and step.input.is_opaque for step in spec.steps.values()
        )
        if not unknown and (problems := list(stream_problems(graph, spec.application, spec))):
            raise ConfigError(*problems)
    # A file's own text may hold passwords in any form, so its events carry the redacted tree in place of it.
    unresolved = resolved if "config" in written else {k: v for k, v in written.items() if k != "spark"}
    elapsed = time.perf_counter_ns() - started
    return Pipeline(
        manifest.name,
        manifest.labels,
        spec,
        graph,
        steps,
        unresolved,
        redactor,
        substitution,
        warnings,
        elapsed,
        from_file is not None,
        moment,
        _own_targets(own_targets, manifest.name, spec.quality, reading),
        manifest,
        surroundings,
    )


def _with_loaded(resolved: Tree, loaded: Tree) -> Tree:
    given = PipelineSpec.gather({k: v for k, v in loaded.items() if k.partition(".")[0] in ("steps", "quality")})
    steps = _over(steps_by_name(given.pop("steps", {})), resolved["steps"])
    return _over(given, resolved) | {"steps": steps}


def _gather(manifest: Manifest) -> Tree:
    limits.check_tree(manifest.spec)
    try:
        return PipelineSpec.gather(manifest.spec)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _read_config(today: date, manifest: Manifest, written: Tree, layers: Layers, warnings: list[str]) -> Tree | None:
    """None where only the driver can read it."""
    from envelope_engine.spec.formats.hocon_resolution import Unknowable
    from envelope_engine.spec.loading.envelope_files import read_file  # Manifests with steps do without.

    if "steps" in written:
        raise ConfigError("set only one of 'steps', 'config' and 'configFrom'")
    given = PipelineSpec.read({name: written.get(name) for name in ("config", "configFormat")})
    try:
        return read_file(today, given.config or "", given.config_format, manifest.folder, layers, warnings)
    except Unknowable:
        return None


def _over(own: Tree, from_file: Tree) -> Tree:
    """A manifest's own keys beat those of the file that it carries."""
    both = [
        name
        for name in own.keys() & from_file.keys()
        if isinstance(own[name], dict) and isinstance(from_file[name], dict)
    ]
    return from_file | own | {name: flatten(from_file[name]) | flatten(own[name]) for name in both}


def check_parameters_are_used(pipelines: Sequence[Pipeline], given: Mapping[str, Any]) -> list[str]:
    """A misspelt parameter is an error. A spare one, as schedulers pass, gives a warning."""
    used = {name for pipeline in pipelines for name in pipeline.substitution.layers.referenced}
    spare = [name for name in given if name not in used]
    for name in spare:
        if match := nearest(name, used - given.keys(), cutoff=0.7):
            raise ConfigError(f"parameter '{name}' is not used; did you mean '{match}'?")
    return [f"parameter '{name}' is not used" for name in spare]


def _layers(written: Tree, surroundings: Surroundings, moment: datetime, zone: tzinfo, redactor: Redactor) -> Layers:
    parameters = PipelineSpec.read({"parameters": written.get("parameters")}).parameters
    # The operator validates a pipeline once for all its runs.
    logical = {} if surroundings.environment is None else logical_parameters(moment)
    parameters = parameters | logical | dict(surroundings.parameters)
    redactor.hide_written_secrets({"parameters": parameters})

    def shifted(name: str) -> str | None:
        value = shifted_parameter(name, moment, zone)  # The operator reports a misspelt one too.
        return value if logical else None

    pods = SparkPods.read(_pods_tree(written, parameters, shifted), path="spark")
    return Layers(
        surroundings.environment,
        {var.name: var.value for var in pods.env},
        parameters,
        redactor,
        surroundings.loaded,
        surroundings.is_tentative,
        given=surroundings.parameters,
        is_for_old_tool="config" in written,
        computed=shifted,
        spares_logins=surroundings.spares_logins,
    )


def _pods_tree(written: Tree, parameters: Mapping[str, Any], computed: Lookup) -> Tree:
    """The operator renders pods, so only parameters apply. Other `${...}` may be a sidecar's shell."""
    tree: Tree = map_text(
        written.get("spark", {}), lambda _, text: fill(text, lambda name: parameters.get(name, computed(name)))
    )
    return tree


def _check_target_files(targets: Sequence[Target]) -> None:
    seen: dict[tuple[str, str], str] = {}
    for target in targets:
        if target.folder and (other := seen.setdefault((target.folder, target.file_stem), target.name)) != target.name:
            raise ConfigError(f"the targets '{other}' and '{target.name}' write the same file; give one an 'id'")
