"""The objects of one run: its frozen specification, the ConfigMap for its report, and its SparkApplication."""

import json
from copy import deepcopy
from dataclasses import dataclass

from envelope_engine.events.report import TARGETS_KEY
from envelope_engine.spec.model import Model
from envelope_engine.spec.pipeline import PipelineSpec
from envelope_engine.spec.pods import Pod, SparkPods
from envelope_operator import resources
from envelope_operator.admission import Admitted
from envelope_operator.resources import APPLICATIONS, CONFIG_MAPS, TARGETS, Kind, Object
from envelope_operator.settings import SPARK_VERSION, Settings

DRIVER_PROGRAM = "local:///opt/envelope/driver.py"
SPEC_FOLDER, SPEC_KEY = "/etc/envelope/run", "pipeline.yaml"
SPEC_VOLUME = "envelope-run"
# Properties that Spark reads when it builds pods or starts the JVM. The driver sets the others itself.
SUBMIT_PROPERTIES = (
    *("spark.kubernetes.", "spark.driver.", "spark.executor.", "spark.dynamicAllocation.", "spark.memory."),
    *("spark.jars", "spark.files", "spark.archives", "spark.submit.pyFiles"),
)


@dataclass(frozen=True)
class RunObjects:
    specification: Object
    report: Object
    application: Object


def render_run(resource: Object, admitted: Admitted, name: str, settings: Settings) -> RunObjects:
    def child(kind: Kind, child_name: str, **content: object) -> Object:
        return {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": _metadata(resource, admitted, name, child_name),
        } | content

    namespace = resource["metadata"]["namespace"]
    return RunObjects(
        child(CONFIG_MAPS, name, immutable=True, data={SPEC_KEY: admitted.frozen}),
        child(CONFIG_MAPS, resources.report_name(name), data={TARGETS_KEY: targets_text(admitted)}),
        child(APPLICATIONS, name, spec=_application(admitted.pipeline.spec, namespace, name, settings)),
    )


def render_alert_targets(resource: Object, admitted: Admitted) -> list[Object]:
    """A DQTarget for each alerting target of a DataQuality file, to keep its alerts' state and show it."""
    pipeline = resource["metadata"]
    owner = {
        "labels": resources.MANAGED_BY,
        "ownerReferences": [resources.reference_to(resource) | {"controller": True}],
    }
    return [
        {
            "apiVersion": TARGETS.api_version,
            "kind": TARGETS.name,
            "metadata": {
                "name": f"{pipeline['name'][:200].rstrip('-.')}-{resources.digest(pipeline['uid'] + target.name)[:8]}",
                "namespace": pipeline["namespace"],
                "annotations": {resources.OWN_NAME_ANNOTATION: target.name},
            }
            | owner,
            "spec": target.spec.model_dump(by_alias=True, exclude_unset=True, exclude={"config"}),
        }
        for target in admitted.pipeline.targets
        if target.is_own and target.spec.alerts
    ]


def targets_text(admitted: Admitted) -> str:
    return json.dumps([target.document() for target in admitted.targets], sort_keys=True)


def _metadata(resource: Object, admitted: Admitted, run: str, name: str) -> Object:
    """None of the pipeline's own labels: a GitOps tool would take the child for one of its own."""
    pipeline = resource["metadata"]
    labels = {resources.PIPELINE_LABEL: pipeline["name"][:63].rstrip("-."), resources.RUN_LABEL: run}
    metadata = {
        "name": name,
        "namespace": pipeline["namespace"],
        "labels": resources.MANAGED_BY | labels,
        "annotations": {resources.HASH_ANNOTATION: admitted.spec_hash},
    }
    if "uid" in pipeline:
        metadata["ownerReferences"] = [resources.reference_to(resource) | {"controller": True}]
    return metadata


def _application(spec: PipelineSpec, namespace: str, run: str, settings: Settings) -> Object:
    pods, application = spec.spark, spec.application
    driver = _pod(pods, pods.driver, "spark-kubernetes-driver", None, application.driver_memory)
    driver["serviceAccount"] = pods.service_account or settings.service_account
    _mount_specification(driver["template"], run)
    executor: Object = {}
    if spec.wants_executors:
        executor = _pod(
            pods, pods.executor, "spark-kubernetes-executor", application.executor_cores, application.executor_memory
        )
        executor |= _present(instances=spec.executors or None)
    else:
        driver["kubernetesMaster"] = f"local[{pods.driver.cores or '*'}]"
        # The native runtime works outside the Java heap.
        driver.setdefault("memoryOverhead", "1g")
    scaling = application.initial_executors and {"enabled": True, "initialExecutors": application.initial_executors}
    conf = application.spark_conf.items()
    return _present(
        type="Python",
        pythonVersion="3",
        mode="cluster",
        sparkVersion=SPARK_VERSION,
        image=pods.image or settings.engine_image,
        imagePullPolicy=pods.image_pull_policy,
        imagePullSecrets=pods.image_pull_secrets or None,
        mainApplicationFile=DRIVER_PROGRAM,
        arguments=[
            *("run", f"{SPEC_FOLDER}/{SPEC_KEY}"),
            *("--run-id", run, "--report-configmap", f"{namespace}/{resources.report_name(run)}"),
        ],
        sparkConf={key: value for key, value in conf if key.startswith(SUBMIT_PROPERTIES) and "${" not in value}
        or None,
        # Only the operator may retry, since only it knows which failures are worth it.
        restartPolicy={"type": "Never"},
        dynamicAllocation=scaling or None,
        driver=driver,
        executor=executor,
    )


def _pod(pods: SparkPods, pod: Pod, container_name: str, cores: int | None, memory: str | None) -> Object:
    """Through a template, because the fields `env` and `volumes` are dropped without Kubeflow's webhook."""
    template = deepcopy(pod.template or {})
    pod_spec = template.setdefault("spec", {})
    containers = pod_spec.setdefault("containers", [])
    if not any(container["name"] == container_name for container in containers):
        containers.append({"name": container_name})
    containers.sort(key=lambda container: container["name"] != container_name)
    container = containers[0]
    container |= _present(workingDir=pods.working_dir)
    _extend(container, "env", [_plain(variable) for variable in pods.env])
    _extend(container, "volumeMounts", [_plain(mount) for mount in pods.volume_mounts])
    _extend(pod_spec, "volumes", deepcopy(pods.volumes))
    return _present(
        cores=pod.cores or cores, memory=pod.memory or memory, memoryOverhead=pod.memory_overhead, template=template
    )


def _mount_specification(template: Object, run: str) -> None:
    _extend(template["spec"], "volumes", [{"name": SPEC_VOLUME, "configMap": {"name": run}}])
    mount = {"name": SPEC_VOLUME, "mountPath": SPEC_FOLDER, "readOnly": True}
    _extend(template["spec"]["containers"][0], "volumeMounts", [mount])


def _extend(parent: Object, key: str, more: list[Object]) -> None:
    if more:
        parent[key] = [*(parent.get(key) or []), *more]


def _plain(model: Model) -> Object:
    return model.model_dump(by_alias=True, exclude_none=True)


def _present(**fields: object) -> Object:
    return {name: value for name, value in fields.items() if value is not None}
