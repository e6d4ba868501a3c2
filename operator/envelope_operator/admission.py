"""Validating resources as far as the operator can, and the rules that hold only in a cluster."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import yaml

from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.limits import check_size
from envelope_engine.spec.manifests import Manifest, read_manifest
from envelope_engine.spec.model import is_deferred
from envelope_engine.spec.pipeline import Pipeline, Surroundings, read_pipeline, read_target
from envelope_engine.spec.pods import IMAGE_WORKING_DIR, SparkPods
from envelope_engine.spec.redaction import Redactor
from envelope_engine.spec.steps import DataStep
from envelope_operator.resources import Object, digest
from envelope_operator.settings import Settings

VANISHING_VOLUMES = {"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"}
# Each node has its own.
NODE_VOLUMES = {"hostPath"}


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
        if problems := [*_vanishing_outputs(pipeline), *_unknown_pod_sizes(pipeline)]:
            raise ConfigError(*problems)
        check_size(admitted.frozen)
    except ConfigError as error:
        raise ConfigError(*map(redactor, error.problems)) from None
    return admitted


def check_target(target: Manifest, pipeline: Pipeline) -> None:
    """Whether this pipeline's driver can write the target's file."""
    for bound in pipeline.bind([target]).targets:
        if bound.folder and (problem := _why_it_would_vanish(bound.folder, pipeline)):
            raise ConfigError(f"config.path: for the pipeline '{pipeline.name}', {problem}")


def _is_usable(target: Manifest, pipeline: Pipeline) -> bool:
    try:
        spec = read_target(target)
    except ConfigError:
        return False
    if not spec.binds(pipeline.name, pipeline.labels):
        return False
    return not any(
        bound.folder and _why_it_would_vanish(bound.folder, pipeline) for bound in pipeline.bind([target]).targets
    )


def _vanishing_outputs(pipeline: Pipeline) -> Iterator[str]:
    for name, step in pipeline.spec.steps.items():
        if isinstance(step, DataStep) and step.output:
            for key, path in step.output.files().items():
                if problem := _why_it_would_vanish(path, pipeline):
                    yield f"steps.{name}.output.{key}: {problem}"


def _unknown_pod_sizes(pipeline: Pipeline) -> Iterator[str]:
    application = pipeline.spec.application
    for name in ("executors", "initial_executors", "executor_cores", "executor_memory", "driver_memory"):
        if is_deferred(getattr(application, name)):
            yield f"application.{application.written(name)[0]}: the operator cannot size pods by the environment"


def _why_it_would_vanish(path: str, pipeline: Pipeline) -> str | None:
    pods = pipeline.spec.spark
    if path.startswith("${"):
        return None  # Only the driver knows where this is.
    absolute = PurePosixPath(posixpath.normpath(posixpath.join(pods.working_dir or IMAGE_WORKING_DIR, path)))
    mounts = [mount for mount in pods.volume_mounts if absolute.is_relative_to(mount.mount_path)]
    mount = max(mounts, key=lambda mount: len(mount.mount_path), default=None)
    if mount is None or VANISHING_VOLUMES & _volume(pods, mount.name).keys():
        return (
            f"{absolute} would vanish with the pod; put it on a persistent volume, "
            "with spark.volumes, spark.volumeMounts and spark.workingDir"
        )
    if mount.read_only:
        return f"{absolute} is on the read-only volume '{mount.name}'"
    if pipeline.spec.wants_executors and NODE_VOLUMES & _volume(pods, mount.name).keys():
        return f"{absolute} is on one node's disk, which executors on other nodes do not share"
    return None


def _volume(pods: SparkPods, name: str) -> Object:
    volume = next(volume for volume in pods.volumes if str(volume.get("name")) == name)
    # Kubernetes makes a volume with no source an emptyDir.
    return volume if len(volume) > 1 else {"emptyDir": {}}
