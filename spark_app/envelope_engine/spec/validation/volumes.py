"""In a cluster, what a run writes must outlive its pod. The operator checks what it can, and the driver the rest."""

import posixpath
from pathlib import PurePosixPath

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.pipeline import Pipeline, PipelineSpec
from envelope_engine.spec.model.pods import IMAGE_WORKING_DIR
from envelope_engine.spec.model.requirements import outputs_of
from envelope_engine.spec.options.values import REMOTE, REMOTE_SCHEMES

VANISHING_VOLUMES = {"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"}


def check_outputs_last(pipeline: Pipeline) -> None:
    spec = pipeline.spec
    outputs = outputs_of(spec)
    paths = {f"{at}.{key}": path for at, output in outputs.items() for key, path in output.files().items()}
    paths |= pipeline.folders
    problems = [f"{key}: {why}" for key, path in paths.items() if (why := why_it_would_vanish(path, spec))]
    has_hadoop_conf = bool(spec.spark.hadoop_config_map) or any(
        var.name.endswith("_CONF_DIR") for var in spec.spark.env
    )
    lost = {at: output.lost_with_a_pod(spec.application.spark_conf, has_hadoop_conf) for at, output in outputs.items()}
    problems += [f"{at}: {what}" for at, what in lost.items() if what]
    if problems:
        raise ConfigError(*problems)


def why_it_would_vanish(path: str, spec: PipelineSpec) -> str | None:
    pods = spec.spark
    if path.startswith((*REMOTE, "${")):
        return None  # Remote, or not known yet.
    absolute = PurePosixPath(posixpath.normpath(posixpath.join(pods.working_dir or IMAGE_WORKING_DIR, path)))
    mounts = [mount for mount in pods.volume_mounts if absolute.is_relative_to(mount.mount_path)]
    mount = max(mounts, key=lambda mount: len(mount.mount_path), default=None)
    volumes = (volume for volume in pods.volumes if mount and str(volume.get("name")) == mount.name)
    # Kubernetes makes a volume with no source an emptyDir.
    sources = next(volumes, {}).keys() - {"name"}
    if mount is None or sources <= VANISHING_VOLUMES:
        return (
            f"{absolute} would vanish with the pod; put it in {REMOTE_SCHEMES}, or on a persistent volume, "
            "with spark.volumes, spark.volumeMounts and spark.workingDir"
        )
    if mount.read_only:
        return f"{absolute} is on the read-only volume '{mount.name}'"
    if spec.wants_executors and "hostPath" in sources:
        return f"{absolute} is on one node's disk, which executors on other nodes do not share"
    return None
