"""An EnvelopePipeline: its specification, and what reading one gives."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.spec.formats.redaction import SECRET_NAME, Redactor
from envelope_engine.spec.formats.substitution import Substitution
from envelope_engine.spec.formats.text_files import ConfigFormat
from envelope_engine.spec.formats.tree import Tree, flatten
from envelope_engine.spec.model.application import Application
from envelope_engine.spec.model.logical_time import logical_parameters
from envelope_engine.spec.model.manifests import NAME, Manifest
from envelope_engine.spec.model.pods import SparkPods
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import AnyStep
from envelope_engine.spec.model.streams import DEFAULT_CHECKPOINTS, DEFAULT_STATES, incremental_inputs, streams_of
from envelope_engine.spec.model.targets import Target
from envelope_engine.spec.options.base import Model, Name, Named, TextMap, key
from envelope_engine.spec.options.udfs import UdfOptions
from envelope_engine.spec.options.values import HDFS, with_base

STATE_PATH = "application.state.path"


class ConfigSource(Model):
    """A key of a ConfigMap in the pipeline's namespace."""

    name: str = key(None, "The ConfigMap.", pattern=f"^{NAME.pattern}$")
    entry: Name = key("key", "The key. One that ends in .properties is read as Java properties.")


class PipelineSpec(RunPolicy):
    """A graph of steps, with the checks on its data."""

    parameters: TextMap = key(None, "Values for `${name}`. The environment and `-p` come before them.", {})
    application: Application = Field(default_factory=Application, description="Settings of the whole pipeline.")
    steps: Named[AnyStep] = key(None, "The steps by name, with Envelope's keys, dotted or nested.", {})
    sql_folder: Name | None = key(
        "sql.folder", "Each `NAME.sql` in it, at any depth, is the query of the step NAME.", None
    )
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
    # For a command that may never open a store: a login with no value is an error only once it is needed.
    spares_logins: bool = False


@dataclass(frozen=True)
class Pipeline:
    """A specification that has been read, resolved and validated, with its graph and its targets."""

    name: str
    labels: Mapping[str, str]
    spec: PipelineSpec
    graph: StepGraph
    # The steps before typing, from which loops make their copies.
    step_trees: Mapping[str, Tree]
    # For events, once it is redacted: as the user wrote it.
    unresolved: Tree
    redactor: Redactor
    substitution: Substitution
    warnings: list[str]
    nanoseconds_to_read: int
    # False where only the driver can read the steps and checks.
    is_known: bool
    logical_time: datetime
    # A DataQuality file's own targets, and then the DQTargets that are bound.
    targets: list[Target]
    # What it was read from.
    manifest: Manifest
    surroundings: Surroundings

    @property
    def date(self) -> date:
        return self.logical_time.date()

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
        return base_of({"application": {"paths.base": self.spec.application.base}})

    @property
    def folders(self) -> dict[str, str]:
        """What the run writes besides its steps' outputs."""
        own = {f"quality.{key}": path for key, path in self.spec.quality.files().items()}
        if streams_of(self.spec.steps):
            default = with_base(f"{DEFAULT_CHECKPOINTS}/{self.name}", self.base)
            own["application.checkpoint.path"] = self.spec.application.checkpoint or default
        if incremental_inputs(self.spec.steps):
            own[STATE_PATH] = self.spec.application.state or with_base(f"{DEFAULT_STATES}/{self.name}", self.base)
        return own | {f"the target '{target.name}'": target.folder for target in self.targets if target.folder}

    def require_login(self, store: str) -> None:
        """`store` is a key such as `steps.orders.input`."""
        layers = self.substitution.layers
        for path, name in layers.spared.items():
            if path.startswith(f"{store}."):
                raise RunError(f"{path.removeprefix(f'{store}.')}: {layers.missing(name)}")

    def notes(self) -> list[str]:
        """Warnings about parameters, which are known only once the targets are bound too."""
        layers = self.substitution.layers
        return [*self.warnings, *(f"parameter '{name}' is shadowed by {by}" for name, by in layers.shadowed.items())]


def base_of(resolved: Tree) -> str | None:
    """`application.paths.base`, which is needed to read any path. A mistake in it is reported later, with the rest."""
    application = resolved.get("application")
    written = flatten(application).get("paths.base") if isinstance(application, dict) else None
    if isinstance(written, str) and written.startswith("${"):
        return f"{HDFS}/{written}"  # Remote, though only the driver knows where.
    with suppress(ConfigError):
        return Application.read({"paths.base": written}).base
    return None
