"""From an EnvelopePipeline manifest to a resolved, validated pipeline."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from envelope_engine.spec import limits
from envelope_engine.spec.application import Application
from envelope_engine.spec.errors import MAX_PROBLEMS, ConfigError, collecting, nearest, suggest
from envelope_engine.spec.files import ConfigFormat, format_of
from envelope_engine.spec.graph_rules import check_graph, check_paths
from envelope_engine.spec.layers import Layers, Substitution
from envelope_engine.spec.manifests import NAME, Manifest
from envelope_engine.spec.model import Model, Name, Named, Reading, TextMap, is_deferred, key
from envelope_engine.spec.options.udfs import UdfOptions
from envelope_engine.spec.options.values import HDFS, with_base
from envelope_engine.spec.placeholders import fill
from envelope_engine.spec.pods import IMAGE_WORKING_DIR, SparkPods
from envelope_engine.spec.quality import Quality
from envelope_engine.spec.redaction import SECRET_NAME, Redactor
from envelope_engine.spec.runs import POLICY_KEYS, RunPolicy, logical_parameters
from envelope_engine.spec.salvage import further_problems
from envelope_engine.spec.step_graph import StepGraph
from envelope_engine.spec.step_trees import loops_around_steps, steps_by_name, substitute_step
from envelope_engine.spec.steps import AnyStep, DataStep
from envelope_engine.spec.streams import DEFAULT_CHECKPOINTS, stream_problems, streams_of
from envelope_engine.spec.targets import Target, TargetSpec
from envelope_engine.spec.tree import Tree, flatten, map_text

NOT_SUBSTITUTED = ("parameters", "spark", "config", "configFormat", "launcher", *POLICY_KEYS)


class ConfigSource(Model):
    """A key of a ConfigMap in the pipeline's namespace."""

    name: str = key(None, "The ConfigMap.", pattern=f"^{NAME.pattern}$")
    entry: Name = key("key", "The key. One that ends in .properties is read as Java properties.")


class PipelineSpec(RunPolicy):
    """A graph of steps, with the checks on its data."""

    parameters: TextMap = key(None, "Values for `${name}`. The environment and `-p` come before them.", {})
    application: Application = Field(default_factory=Application, description="Settings of the whole pipeline.")
    steps: Named[AnyStep] = key(None, "The steps by name, with Envelope's keys, dotted or nested.", {})
    config: str | None = key(None, "In place of `steps`, the text of an Envelope configuration file.", None)
    config_from: ConfigSource | None = key("configFrom", "In place of `steps`, a ConfigMap key with such a file.", None)
    config_format: ConfigFormat = key("configFormat", "The format of `config`.", "hocon")
    udfs: list[UdfOptions] = key(None, "SQL functions from plugins.", [])
    quality: Quality = Field(default_factory=Quality, description="Metrics and the checks on them.")
    spark: SparkPods = Field(default_factory=SparkPods, description="How a run's pods look in a cluster.")
    launcher: Literal["sparkapplication", "job"] = key(
        None, "What runs it in a cluster. A Job is one pod, and needs no Spark operator.", "sparkapplication"
    )

    @property
    def driver_memory(self) -> str | None:
        return self.spark.driver.memory or self.application.driver_memory

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.launcher == "job" and self.wants_executors:
            raise ValueError("launcher: a Job has no executors; remove them, or use the launcher sparkapplication")
        if taken := self.parameters.keys() & logical_parameters(datetime.now(UTC)).keys():
            raise ValueError(f"parameters.{min(taken)}: each run sets this itself; on a laptop, pass --date")
        return self

    @property
    def executors(self) -> int | None:
        return self.application.executors if self.spark.executor.instances is None else self.spark.executor.instances

    @property
    def wants_executors(self) -> bool:
        return bool(self.executors or self.application.initial_executors)


@dataclass(frozen=True)
class Surroundings:
    """What lies outside the manifest."""

    # None for the operator, which must not read its own environment, files or plugins on a user's behalf.
    environment: Mapping[str, str] | None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # The time that the run stands for, and so the date of its results. With no zone, it is in the pipeline's.
    logical_time: datetime | None = None
    # What the config loader gave. With `is_tentative`, the pipeline is read only to find that loader.
    loaded: Tree | None = None
    is_tentative: bool = False
    # The checks in spite of which this run publishes.
    accepted: Collection[str] = ()


@dataclass(frozen=True)
class Pipeline:
    name: str
    labels: Mapping[str, str]
    spec: PipelineSpec
    graph: StepGraph
    # The steps before typing, from which loops make their copies.
    step_trees: Mapping[str, Tree]
    # For events: as the user wrote it, with no value from the environment and no password.
    unresolved: Tree
    redactor: Redactor
    substitution: Substitution
    warnings: list[str]
    nanoseconds_to_read: int
    # False where only the driver can read the steps and checks.
    is_known: bool
    date: date
    # Those of a DataQuality file, and then those that are bound.
    targets: list[Target]
    # What it was read from.
    manifest: Manifest
    surroundings: Surroundings

    @property
    def is_from_old_tool(self) -> bool:
        """Whether its steps are those of an Envelope or DataQuality file."""
        return self.substitution.layers.is_for_old_tool

    @property
    def end_of_date(self) -> datetime | None:
        """Of a reference date that was given. An endless stream has none, since it outlives its date."""
        given, is_endless = self.surroundings.logical_time, self.spec.application.trigger == "continuous"
        if given is None or (is_endless and streams_of(self.spec.steps)):
            return None
        zone = self.spec.zone if given.tzinfo is None or self.spec.written("time_zone") else given.tzinfo
        return datetime.combine(min(self.date, date.max - timedelta(2)) + timedelta(1), datetime.min.time(), zone)

    @property
    def request(self) -> list[tuple[str, str]]:
        """What, besides its date, makes a run the one that it is. A secret may change between its attempts."""
        layers, given = self.substitution.layers, self.surroundings.logical_time
        names = layers.referenced.intersection(layers.parameters) - logical_parameters(datetime.now(UTC)).keys()
        values = {name: str(layers.parameters[name]) for name in names if not SECRET_NAME.search(name)}
        own = sorted((name, value) for name, value in values.items() if self.redactor(value) == value)
        return [("time", f"{given:%H:%M:%S}" if given else "00:00:00"), *own]

    @property
    def base(self) -> str | None:
        return _base_of({"application": {"paths.base": self.spec.application.base}})

    @property
    def folders(self) -> dict[str, str]:
        """What the run writes besides its steps' outputs."""
        own = {f"quality.{key}": path for key, path in self.spec.quality.files().items()}
        if streams_of(self.spec.steps):
            default = with_base(f"{DEFAULT_CHECKPOINTS}/{self.name}", self.base)
            own["application.checkpoint.path"] = self.spec.application.checkpoint or default
        return own | {f"the target '{target.name}'": target.folder for target in self.targets if target.folder}

    def bind(self, manifests: Sequence[Manifest]) -> "Pipeline":
        """With the targets that choose this pipeline. Their paths may use its parameters."""
        complete = self.substitution.layers.is_complete
        targets = list(self.targets)
        for manifest in manifests:
            if read_target(manifest).binds(self.name, self.labels):
                try:
                    resolved = self.substitution.apply(manifest.spec, "")
                    spec = TargetSpec.read(resolved, Reading(defer=not complete, base=self.base))
                except ConfigError as error:
                    raise error.within(f"target '{manifest.name}'") from None
                targets.append(Target(manifest.name, spec, self.name))
        _check_target_files(targets)
        bound = replace(self, targets=targets)
        working_dir = str(Path.cwd()) if complete else self.spec.spark.working_dir or IMAGE_WORKING_DIR
        check_paths(self.graph, bound.folders, working_dir, follows_links=complete)
        return bound

    def notes(self) -> list[str]:
        """Warnings about parameters, which are known only once the targets are bound too."""
        layers = self.substitution.layers
        return [*self.warnings, *(f"parameter '{name}' is shadowed by {by}" for name, by in layers.shadowed.items())]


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
    layers = _layers(written, surroundings, moment, redactor)
    document = {name: value for name, value in written.items() if name not in NOT_SUBSTITUTED}
    substitution = Substitution(layers, document, surroundings.parameters)
    resolved = substitution.apply({name: value for name, value in document.items() if name != "steps"}, "")
    from_file = _read_config(moment.date(), manifest, written, layers, warnings) if "config" in written else {}
    own_targets = (from_file or {}).pop("targets", [])
    steps = steps_by_name(document.get("steps", (from_file or {}).get("steps", {})))
    loops_around = loops_around_steps(steps)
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
    redactor.hide_written_secrets(resolved)
    redactor.hide_parts(layers.values_used())

    pods = _pods_tree(written, layers.parameters)
    partial = not layers.is_complete
    reading = Reading(
        plugins=surroundings.environment is not None,
        base=_base_of(resolved),
        own_image="image" in pods,
        defer=partial or any(loops_around.values()) or bool(problems),
    )
    with collecting(problems):
        spec = PipelineSpec.read(resolved | plain | {"spark": pods, "parameters": written.get("parameters")}, reading)
        graph = StepGraph(spec.steps)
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
    unresolved = redactor.tree(resolved if "config" in written else {k: v for k, v in written.items() if k != "spark"})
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
        moment.date(),
        _own_targets(own_targets, manifest.name, spec.quality, reading),
        manifest,
        surroundings,
    )


def _base_of(resolved: Tree) -> str | None:
    """It is needed before the paths are read. What is wrong with it is told with the rest."""
    application = resolved.get("application")
    written = flatten(application).get("paths.base") if isinstance(application, dict) else None
    if isinstance(written, str) and written.startswith("${"):
        return f"{HDFS}/{written}"  # Remote, though only the driver knows where.
    with suppress(ConfigError):
        return Application.read({"paths.base": written}).base
    return None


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
    from envelope_engine.spec.envelope_files import read_file  # pyparsing is slow to import.
    from envelope_engine.spec.hocon_resolution import Unknowable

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


def _layers(written: Tree, surroundings: Surroundings, moment: datetime, redactor: Redactor) -> Layers:
    parameters = PipelineSpec.read({"parameters": written.get("parameters")}).parameters
    # The operator validates a pipeline once for all its runs.
    logical = {} if surroundings.environment is None else logical_parameters(moment)
    parameters = parameters | logical | dict(surroundings.parameters)
    redactor.hide_written_secrets({"parameters": parameters})
    pods = SparkPods.read(_pods_tree(written, parameters), path="spark")
    return Layers(
        surroundings.environment,
        {var.name: var.value for var in pods.env},
        parameters,
        redactor,
        surroundings.loaded,
        surroundings.is_tentative,
        given=surroundings.parameters,
        is_for_old_tool="config" in written,
    )


def _pods_tree(written: Tree, parameters: Mapping[str, Any]) -> Tree:
    """The operator renders pods, so only parameters apply. Other `${...}` may be a sidecar's shell."""
    tree: Tree = map_text(written.get("spark", {}), lambda _, text: fill(text, parameters.get))
    return tree


def _check_target_files(targets: Sequence[Target]) -> None:
    seen: dict[tuple[str, str], str] = {}
    for target in targets:
        if target.folder and (other := seen.setdefault((target.folder, target.file_stem), target.name)) != target.name:
            raise ConfigError(f"the targets '{other}' and '{target.name}' write the same file; give one an 'id'")
