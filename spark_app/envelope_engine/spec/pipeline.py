"""From an EnvelopePipeline manifest to a resolved, validated pipeline."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import Field

from envelope_engine.spec import limits
from envelope_engine.spec.application import Application
from envelope_engine.spec.errors import ConfigError, nearest
from envelope_engine.spec.graph_rules import check_graph, check_paths
from envelope_engine.spec.layers import Layers, Substitution
from envelope_engine.spec.manifests import Manifest
from envelope_engine.spec.model import Model, Named, Reading, TextMap, key
from envelope_engine.spec.placeholders import fill
from envelope_engine.spec.pods import IMAGE_WORKING_DIR, SparkPods
from envelope_engine.spec.quality import Quality
from envelope_engine.spec.redaction import Redactor
from envelope_engine.spec.step_graph import StepGraph, loop_body
from envelope_engine.spec.steps import AnyStep, step_type
from envelope_engine.spec.targets import Target, TargetSpec
from envelope_engine.spec.tree import Tree, by_name, flatten, map_text


class PipelineSpec(Model):
    """A graph of steps, with the checks on its data."""

    parameters: TextMap = key(None, "Values for `${name}`. The environment and `-p` come before them.", {})
    application: Application = Field(default_factory=Application, description="Settings of the whole pipeline.")
    steps: Named[AnyStep] = key(None, "The steps by name, with Envelope's keys, dotted or nested.", {})
    quality: Quality = Field(default_factory=Quality, description="Metrics and the checks on them.")
    spark: SparkPods = Field(default_factory=SparkPods, description="How a run's pods look in a cluster.")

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
    parameters: Mapping[str, str] = field(default_factory=dict)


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
    targets: list[Target] = field(default_factory=list)

    def bind(self, manifests: Sequence[Manifest]) -> "Pipeline":
        """With the targets that choose this pipeline. Their paths may use its parameters."""
        complete = self.substitution.layers.is_complete
        targets = []
        for manifest in manifests:
            if read_target(manifest).binds(self.name, self.labels):
                try:
                    resolved = self.substitution.apply(manifest.spec, "")
                    spec = TargetSpec.read(resolved, Reading(defer=not complete))
                except ConfigError as error:
                    raise error.within(f"target '{manifest.name}'") from None
                targets.append(Target(manifest.name, spec, self.name))
        _check_target_files(targets)
        check_paths(
            self.graph, targets, str(Path.cwd()) if complete else self.spec.spark.working_dir or IMAGE_WORKING_DIR
        )
        return replace(self, targets=targets)

    def notes(self) -> list[str]:
        """Warnings about parameters, which are known only once the targets are bound too."""
        layers = self.substitution.layers
        return [*self.warnings, *(f"parameter '{name}' is shadowed by {by}" for name, by in layers.shadowed.items())]


def read_target(manifest: Manifest) -> TargetSpec:
    limits.check_tree(manifest.spec)
    spec = TargetSpec.read(manifest.spec, Reading(defer=True))
    if any("${" in address for address in spec.mailing_list):
        raise ConfigError("mailingList: write the addresses out; the operator sends the mail and has no parameters")
    return spec


def read_pipeline(manifest: Manifest, surroundings: Surroundings, redactor: Redactor) -> Pipeline:
    started = time.perf_counter_ns()
    limits.check_tree(manifest.spec)
    try:
        written = PipelineSpec.gather(manifest.spec)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    layers = _layers(written, surroundings, redactor)
    document = {name: value for name, value in written.items() if name not in ("parameters", "spark")}
    substitution = Substitution(layers, document, surroundings.parameters)
    steps, deferred = _substitute_steps(document.pop("steps", {}), substitution)
    resolved = substitution.apply(document, "") | {"steps": steps, "parameters": dict(layers.parameters)}
    redactor.hide_written_secrets(resolved)
    resolved["spark"] = _pods_tree(written, layers.parameters)

    spec = PipelineSpec.read(resolved, Reading(plugins=layers.is_complete, defer=deferred or not layers.is_complete))
    graph = StepGraph(spec.steps)
    check_graph(graph, spec.quality)
    unresolved = redactor.tree({name: value for name, value in written.items() if name != "spark"})
    elapsed = time.perf_counter_ns() - started
    return Pipeline(manifest.name, manifest.labels, spec, graph, steps, unresolved, redactor, substitution, [], elapsed)


def check_parameters_are_used(pipelines: Sequence[Pipeline], given: Mapping[str, str]) -> list[str]:
    """A misspelt parameter is an error. A spare one, as schedulers pass, gives a warning."""
    used = {name for pipeline in pipelines for name in pipeline.substitution.layers.referenced}
    spare = [name for name in given if name not in used]
    for name in spare:
        if match := nearest(name, used - given.keys(), cutoff=0.7):
            raise ConfigError(f"parameter '{name}' is not used; did you mean '{match}'?")
    return [f"parameter '{name}' is not used" for name in spare]


def _layers(written: Tree, surroundings: Surroundings, redactor: Redactor) -> Layers:
    parameters = PipelineSpec.read({"parameters": written.get("parameters")}).parameters | dict(surroundings.parameters)
    pods = SparkPods.read(_pods_tree(written, parameters), path="spark")
    return Layers(surroundings.environment, {var.name: var.value for var in pods.env}, parameters, redactor)


def _pods_tree(written: Tree, parameters: Mapping[str, str]) -> Tree:
    """The operator renders pods, so only parameters apply. Other `${...}` may be a sidecar's shell."""
    tree: Tree = map_text(written.get("spark", {}), lambda _, text: fill(text, parameters.get))
    return tree


def _substitute_steps(written: object, substitution: Substitution) -> tuple[Tree, bool]:
    """Also tells whether any `${...}` is left for a loop to fill."""
    try:
        steps = by_name(written)
    except ValueError as error:
        raise ConfigError(f"steps: {error}") from None
    if not isinstance(steps, dict):
        raise ConfigError("steps: expected the steps by name, as in 'steps: {my_step: {...}}'")
    if len(steps) > limits.MAX_STEPS:
        raise ConfigError(f"steps: {len(steps):,} steps are more than the limit of {limits.MAX_STEPS:,}")
    flat = {name: flatten(step) for name, step in steps.items() if isinstance(step, dict)}
    loops_around = _loops_around(flat)
    resolved = {}
    for name, step in steps.items():
        loops = [flat[loop] for loop in loops_around[name]]
        later = {str(loop["parameter"]) for loop in loops if "parameter" in loop}
        from_rows = any("step" in loop for loop in loops)
        resolved[name] = substitution.apply_to_step(step, f"steps.{name}", later, from_rows)
    return resolved, any(loops_around.values())


def _loops_around(steps: Mapping[str, Tree]) -> dict[str, list[str]]:
    dependents: dict[str, list[str]] = defaultdict(list)
    for name, step in steps.items():
        if isinstance(step.get("dependencies"), list):
            for parent in step["dependencies"]:
                dependents[str(parent)].append(name)
    loops = {name for name, step in steps.items() if step_type(step) == "loop"}
    if len(loops) > limits.MAX_LOOPS:
        raise ConfigError(f"steps: {len(loops):,} loops are more than the limit of {limits.MAX_LOOPS}")
    around: dict[str, list[str]] = defaultdict(list)
    for loop in loops:
        for name in loop_body(loop, dependents, loops.__contains__):
            around[name].append(loop)
    return around


def _check_target_files(targets: Sequence[Target]) -> None:
    seen: dict[tuple[str, str], str] = {}
    for target in targets:
        if target.folder and (other := seen.setdefault((target.folder, target.file_stem), target.name)) != target.name:
            raise ConfigError(f"the targets '{other}' and '{target.name}' write the same file; give one an 'id'")
