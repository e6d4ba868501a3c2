"""`spec.spark`: how a run's pods look in a cluster. A local run uses only the plain values of `env`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.options.base import Count, Model, Name, Text, key
from envelope_engine.spec.options.values import Memory

IMAGE_WORKING_DIR = "/opt/envelope/work"
# The variables that tell a driver what its pod has requested, since it sees all of the node.
POD_CORES, POD_MEBIBYTES = "ENVELOPE_POD_CORES", "ENVELOPE_POD_MEBIBYTES"

KEYTAB = "/etc/envelope/keytab/keytab"
AbsolutePath = Annotated[str, Field(pattern="^/")]


class EnvVar(Model):
    """An environment variable of the driver and the executors."""

    name: Name = key(None, "The variable's name.")
    value: Text | None = key(None, "Its value.", None)
    value_from: dict[str, Any] | None = key("valueFrom", "Its source as in a pod, such as a secretKeyRef.", None)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.exactly_one("value", "value_from")
        return self


class VolumeMount(Model):
    """Where a volume appears."""

    name: Name = key(None, "The volume's name.")
    mount_path: AbsolutePath = key("mountPath", "The path in the container.")
    sub_path: Name | None = key("subPath", "A folder within the volume.", None)
    read_only: bool | None = key("readOnly", "Mount it read-only.", None)


class Pod(Model):
    """The driver's pod."""

    cores: Count | None = key(None, "Cores to request and use.", None)
    memory: Memory | None = key(None, "The Java heap, such as 2g. A driver's also limits the native runtime.", None)
    memory_overhead: Memory | None = key("memoryOverhead", "Memory beyond the heap.", None)
    template: dict[str, Any] | None = key(None, "A pod template to start from.", None)

    @field_validator("template")
    @classmethod
    def _can_be_added_to(cls, template: dict[str, Any]) -> dict[str, Any]:
        spec = template.get("spec", {})
        containers = spec.get("containers", []) if isinstance(spec, dict) else None
        if not isinstance(containers, list) or not all(isinstance(c, dict) and "name" in c for c in containers):
            raise ValueError("expected a pod template whose 'spec.containers' is a list of named containers")
        lists = [
            spec.get("volumes"),
            *(container.get(name) for container in containers for name in ("env", "volumeMounts")),
        ]
        if not all(isinstance(value, list | None) for value in lists):
            raise ValueError("'volumes', 'env' and 'volumeMounts' must be lists")
        sections = [
            template.get("metadata"),
            spec.get("securityContext"),
            *(c.get("securityContext") for c in containers),
        ]
        if isinstance(sections[0], dict):
            sections += [sections[0].get("labels"), sections[0].get("annotations")]
        if not all(isinstance(value, dict | None) for value in sections):
            raise ValueError("'metadata', its labels and annotations, and 'securityContext' must be sections")
        return template


class ExecutorPod(Pod):
    """The executors' pods."""

    instances: int | None = key(None, "How many. Unset or 0, the driver works alone.", None, ge=0)


class SecretKey(Model):
    name: Name = key(None, "The Secret that holds the keytab.")
    entry: Name = key("key", "Its key.")


class Kerberos(Model):
    """The run's login. Executors get delegation tokens from the driver, and never the keytab."""

    principal: Name = key(None, "Such as etl@EXAMPLE.COM.")
    keytab: SecretKey = key("keytabFrom", "The principal's keytab.")
    config_map: Name = key("krb5ConfigMap", "A ConfigMap with the key krb5.conf.")


class SparkPods(Model):
    """How a run's pods look in a cluster."""

    image: Name | None = key(None, "The engine's image. Unset, the one that the operator was installed with.", None)
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = key("imagePullPolicy", "As in a pod.", None)
    image_pull_secrets: list[Name] = key("imagePullSecrets", "Names of Secrets for the registry.", [])
    service_account: Name | None = key(
        "serviceAccount", "The driver's account. Unset, each attempt gets its own.", None
    )
    labels: dict[str, Text] = key(None, "Labels of the Job or SparkApplication, such as Kueue's queue.", {})
    annotations: dict[str, Text] = key(None, "Its annotations.", {})
    working_dir: AbsolutePath | None = key("workingDir", "Where relative paths start.", None)
    env: list[EnvVar] = key(None, "Environment variables, which `${NAME}` can refer to.", [])
    volumes: list[dict[str, Any]] = key(None, "Volumes as in a pod, for the driver and the executors.", [])
    volume_mounts: list[VolumeMount] = key("volumeMounts", "Where the volumes appear.", [])
    hadoop_config_map: Name | None = key(
        "hadoopConfigMap", "A ConfigMap with core-site.xml, hdfs-site.xml and the like.", None
    )
    kerberos: Kerberos | None = key(None, "The run's login.", None)
    driver: Pod = Field(default_factory=Pod, description="The driver's pod.")
    executor: ExecutorPod = Field(default_factory=ExecutorPod, description="The executors' pods.")

    @model_validator(mode="after")
    def _mounts_have_volumes(self) -> Self:
        names = [str(volume.get("name")) for volume in self.volumes]
        for mount in self.volume_mounts:
            if mount.name not in names:
                raise ValueError(f"'volumeMounts' names an unknown volume '{mount.name}'{suggest(mount.name, names)}")
        return self
