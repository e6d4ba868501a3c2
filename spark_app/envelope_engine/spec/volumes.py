"""In a cluster, what a run writes must outlive its pod. The operator checks what it can, and the driver the rest."""

import posixpath
from pathlib import PurePosixPath

from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.options.handlers import OutputHandlerOptions
from envelope_engine.spec.pipeline import Pipeline, PipelineSpec
from envelope_engine.spec.pods import IMAGE_WORKING_DIR
from envelope_engine.spec.steps import DataStep

VANISHING_VOLUMES = {"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"}


def check_outputs_last(pipeline: Pipeline) -> None:
    spec = pipeline.spec
    outputs = {f"steps.{name}.output": step.output for name, step in spec.steps.items() if isinstance(step, DataStep)}
    for index, handler in enumerate(spec.application.event_handlers):
        if isinstance(handler, OutputHandlerOptions):
            outputs[f"application.event-handlers[{index}].output"] = handler.output
    paths = {f"{at}.{key}": path for at, output in outputs.items() if output for key, path in output.files().items()}
    paths |= pipeline.folders
    if problems := [f"{key}: {why}" for key, path in paths.items() if (why := why_it_would_vanish(path, spec))]:
        raise ConfigError(*problems)


def why_it_would_vanish(path: str, spec: PipelineSpec) -> str | None:
    pods = spec.spark
    if path.startswith("${"):
        return None  # Not known yet.
    absolute = PurePosixPath(posixpath.normpath(posixpath.join(pods.working_dir or IMAGE_WORKING_DIR, path)))
    mounts = [mount for mount in pods.volume_mounts if absolute.is_relative_to(mount.mount_path)]
    mount = max(mounts, key=lambda mount: len(mount.mount_path), default=None)
    volumes = (volume for volume in pods.volumes if mount and str(volume.get("name")) == mount.name)
    # Kubernetes makes a volume with no source an emptyDir.
    sources = next(volumes, {}).keys() - {"name"}
    if mount is None or sources <= VANISHING_VOLUMES:
        return (
            f"{absolute} would vanish with the pod; put it on a persistent volume, "
            "with spark.volumes, spark.volumeMounts and spark.workingDir"
        )
    if mount.read_only:
        return f"{absolute} is on the read-only volume '{mount.name}'"
    if spec.wants_executors and "hostPath" in sources:
        return f"{absolute} is on one node's disk, which executors on other nodes do not share"
    return None
