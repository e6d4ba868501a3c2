"""A run's pods. Both launchers start from this description."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.pods import KEYTAB, EnvVar, Pod, SparkPods
from envelope_engine.spec.model.run_policy import FIRST_ATTEMPT, PUBLISH_ID
from envelope_engine.spec.options.base import Model
from envelope_engine.spec.options.handlers import LINEAGE_SWITCH
from envelope_operator.model.resources import Object, report_name
from envelope_operator.model.settings import Lineage, RunDefaults

SPEC_FOLDER, SPEC_KEY = "/etc/envelope/run", "pipeline.yaml"
SPEC_VOLUME = "envelope-run"
HADOOP_FOLDER = "/etc/envelope/hadoop"
# A template may name the main container so for either launcher.
DRIVER, EXECUTOR = "spark-kubernetes-driver", "spark-kubernetes-executor"
# The restricted Pod Security profile. What a template says comes first.
POD_SECURITY = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
CONTAINER_SECURITY = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@dataclass(frozen=True)
class Attempt:
    namespace: str
    run: str
    # Of its objects.
    name: str
    logical_time: datetime
    labels: dict[str, str]
    annotations: dict[str, str]
    accepted: Sequence[str] = ()
    # Of a retry: when the first attempt was submitted.
    first_submitted_at: str | None = None
    publish_id: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        return [
            *("run", f"{SPEC_FOLDER}/{SPEC_KEY}", "--run-id", self.run, "--date", self.logical_time.isoformat()),
            *(f"--accept={check}" for check in self.accepted),
            *(part for pair in self.parameters.items() for part in ("-p", "=".join(pair))),
            *("--report-configmap", f"{self.namespace}/{report_name(self.name)}"),
        ]


def with_defaults(spec: PipelineSpec, defaults: RunDefaults, namespace: str) -> SparkPods:
    pods, application = spec.spark, spec.application

    def completed(pod: Pod, given: Pod, cores: int | None, memory: str | None) -> Pod:
        """`cores` and `memory` are those of Envelope's own keys."""
        values = {
            "cores": pod.cores or cores or given.cores,
            "memory": pod.memory or memory or given.memory,
            "memory_overhead": pod.memory_overhead or given.memory_overhead,
            "template": _over(pod.template or {}, _over(given.template or {}, defaults.template)),
        }
        return pod.model_copy(update=values)

    own = {variable.name for variable in pods.env}
    return pods.model_copy(
        update={
            "env": [*(each for each in _lineage_env(defaults.lineage, namespace) if each.name not in own), *pods.env],
            "image_pull_secrets": list(dict.fromkeys([*pods.image_pull_secrets, *defaults.pull_secrets])),
            "labels": defaults.labels | pods.labels,
            "annotations": defaults.annotations | pods.annotations,
            "driver": completed(pods.driver, defaults.driver, None, application.driver_memory),
            "executor": completed(
                pods.executor, defaults.executor, application.executor_cores, application.executor_memory
            ),
        }
    )


def _lineage_env(lineage: Lineage, namespace: str) -> list[EnvVar]:
    values = {
        LINEAGE_SWITCH: "on",
        "OPENLINEAGE_URL": lineage.url,
        "OPENLINEAGE_NAMESPACE": lineage.namespace or namespace,
    }
    variables: list[Object] = [{"name": name, "value": value} for name, value in values.items()]
    if lineage.secret:
        # A namespace that lacks it still runs its pipelines.
        source = {"name": lineage.secret, "key": "apiKey", "optional": True}
        variables.append({"name": "OPENLINEAGE_API_KEY", "valueFrom": {"secretKeyRef": source}})
    return [EnvVar.read(each) for each in variables] if lineage.url else []


def _over(own: Any, default: Any) -> Any:
    """Sections are merged by key, and lists of named things by name. Any other value replaces the default."""
    if isinstance(own, dict) and isinstance(default, dict):
        return default | {key: _over(value, default.get(key)) for key, value in own.items()}
    if (
        isinstance(own, list)
        and isinstance(default, list)
        and all(isinstance(each, dict) and "name" in each for each in own + default)
    ):
        return list(_over(*({each["name"]: each for each in items} for items in (own, default))).values())
    return own


def driver_template(pods: SparkPods, attempt: Attempt) -> Object:
    template = pod_template(pods, pods.driver, DRIVER, attempt)
    _mount(template, SPEC_VOLUME, {"configMap": {"name": attempt.name}}, SPEC_FOLDER)
    variables = present(**{FIRST_ATTEMPT: attempt.first_submitted_at, PUBLISH_ID: attempt.publish_id})
    _extend(
        template["spec"]["containers"][0], "env", [{"name": name, "value": text} for name, text in variables.items()]
    )
    if pods.kerberos:
        folder, _, file = KEYTAB.rpartition("/")
        secret = {"secretName": pods.kerberos.keytab.name, "items": [{"key": pods.kerberos.keytab.entry, "path": file}]}
        _mount(template, "envelope-keytab", {"secret": secret}, folder)
    return template


def _mount(template: Object, name: str, source: Object, path: str, **more: str) -> None:
    _extend(template["spec"], "volumes", [{"name": name} | source])
    _extend(
        template["spec"]["containers"][0], "volumeMounts", [{"name": name, "mountPath": path, "readOnly": True, **more}]
    )


def pod_template(pods: SparkPods, pod: Pod, container_name: str, attempt: Attempt) -> Object:
    """The main container comes first in the result."""
    template = deepcopy(pod.template or {})
    metadata = template["metadata"] = template.get("metadata") or {}
    metadata["labels"] = (metadata.get("labels") or {}) | attempt.labels
    metadata["annotations"] = (metadata.get("annotations") or {}) | attempt.annotations
    pod_spec = template.setdefault("spec", {})
    pod_spec["securityContext"] = POD_SECURITY | (pod_spec.get("securityContext") or {})
    containers = pod_spec.setdefault("containers", [])
    if not any(container["name"] == container_name for container in containers):
        containers.append({"name": container_name})
    containers.sort(key=lambda container: container["name"] != container_name)
    container = containers[0]
    container["securityContext"] = CONTAINER_SECURITY | (container.get("securityContext") or {})
    container |= present(workingDir=pods.working_dir)
    _extend(container, "env", [_plain(variable) for variable in pods.env])
    _extend(container, "volumeMounts", [_plain(mount) for mount in pods.volume_mounts])
    _extend(pod_spec, "volumes", deepcopy(pods.volumes))
    if pods.hadoop_config_map:
        _mount(template, "envelope-hadoop", {"configMap": {"name": pods.hadoop_config_map}}, HADOOP_FOLDER)
        _extend(container, "env", [{"name": "HADOOP_CONF_DIR", "value": HADOOP_FOLDER}])
    if pods.kerberos:
        _mount(
            template,
            "envelope-krb5",
            {"configMap": {"name": pods.kerberos.config_map}},
            "/etc/krb5.conf",
            subPath="krb5.conf",
        )
    return template


def _extend(parent: Object, key: str, more: list[Object]) -> None:
    if more:
        parent[key] = [*(parent.get(key) or []), *more]


def _plain(model: Model) -> Object:
    return model.model_dump(by_alias=True, exclude_none=True)


def present(**fields: object) -> Object:
    return {name: value for name, value in fields.items() if value is not None}
