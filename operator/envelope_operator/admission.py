"""Validating resources as far as the operator can, and the rules that hold only in a cluster."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import yaml

from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.limits import check_size
from envelope_engine.spec.manifests import Manifest, read_manifest
from envelope_engine.spec.model import is_deferred
from envelope_engine.spec.pipeline import Pipeline, Surroundings, read_pipeline, read_target
from envelope_engine.spec.redaction import Redactor
from envelope_engine.spec.volumes import check_outputs_last, why_it_would_vanish
from envelope_operator.resources import Object, digest, is_managed
from envelope_operator.settings import Settings


@dataclass(frozen=True)
class Admitted:
    """A pipeline that may run, with the targets whose files it writes."""

    manifest: Manifest
    pipeline: Pipeline
    targets: list[Manifest]

    @cached_property
    def frozen(self) -> str:
        return yaml.dump(
            self.manifest.document(), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=2**20
        )

    @property
    def spec_hash(self) -> str:
        """Of what the user wrote alone, so that neither labels, targets nor an upgrade make a run."""
        return digest(json.dumps(self.manifest.spec, sort_keys=True))[:16]


def manifest_of(resource: Object) -> Manifest:
    metadata = {key: resource["metadata"].get(key) for key in ("name", "namespace", "labels")}
    manifest = read_manifest(
        {key: resource.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    )
    assert manifest is not None
    return manifest


def bindable(resources: Sequence[Object]) -> list[Manifest]:
    """Without the targets that the operator made to alert for a DataQuality file, whose driver has them already."""
    return [manifest_of(each) for each in resources if not is_managed(each)]


def admit(manifest: Manifest, targets: Sequence[Manifest], settings: Settings) -> Admitted:
    """Raises ConfigError, with the message that a local run gives."""
    if manifest.namespace is not None and manifest.namespace == settings.own_namespace:
        raise ConfigError("metadata.namespace: pipelines may not run in the operator's own namespace")
    redactor = Redactor()
    try:
        pipeline = read_pipeline(manifest, Surroundings(environment=None), redactor)
        # A target that is wrong in itself says so in its own status, and does not hold the pipeline up.
        usable = [target for target in targets if _is_usable(target, pipeline)]
        admitted = Admitted(manifest, pipeline.bind(usable), usable)
        check_outputs_last(pipeline)
        if problems := list(_unknown_pod_sizes(pipeline)):
            raise ConfigError(*problems)
        check_size(admitted.frozen)
    except ConfigError as error:
        raise ConfigError(*map(redactor, error.problems)) from None
    return admitted


def check_target(target: Manifest, pipeline: Pipeline) -> None:
    """Whether this pipeline's driver can write the target's file."""
    for bound in pipeline.bind([target]).targets[len(pipeline.targets) :]:
        if bound.folder and (problem := why_it_would_vanish(bound.folder, pipeline.spec)):
            raise ConfigError(f"config.path: for the pipeline '{pipeline.name}', {problem}")


def _is_usable(target: Manifest, pipeline: Pipeline) -> bool:
    try:
        spec = read_target(target)
    except ConfigError:
        return False
    if not spec.binds(pipeline.name, pipeline.labels):
        return False
    return not any(
        bound.folder and why_it_would_vanish(bound.folder, pipeline.spec) for bound in pipeline.bind([target]).targets
    )


def _unknown_pod_sizes(pipeline: Pipeline) -> Iterator[str]:
    application = pipeline.spec.application
    for name in ("executors", "initial_executors", "executor_cores", "executor_memory", "driver_memory"):
        if is_deferred(getattr(application, name)):
            yield f"application.{application.written(name)[0]}: the operator cannot size pods by the environment"
