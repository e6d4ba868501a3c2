"""The `spec` of a run's SparkApplication or Job."""

import math
import re

from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.pods import KEYTAB, POD_CORES, POD_MEBIBYTES, Pod
from envelope_engine.spec.options.values import mebibytes
from envelope_operator.model.resources import Object
from envelope_operator.model.settings import SPARK_VERSION, Settings
from envelope_operator.render.pods import EXECUTOR, Attempt, driver_template, pod_template, present

DRIVER_PROGRAM = "local:///opt/envelope/driver.py"
# Properties that Spark reads when it builds pods or starts the JVM. The driver sets the others itself.
SUBMIT_PROPERTIES = (
    *("spark.kubernetes.", "spark.driver.", "spark.executor.", "spark.dynamicAllocation.", "spark.memory."),
    *("spark.jars", "spark.files", "spark.archives", "spark.submit.pyFiles"),
)
# Spark's default heap, and room for Python and the JVM itself. The native runtime takes half of the sum.
DEFAULT_HEAP, LONE_OVERHEAD = "1g", "1g"


def spark_application(spec: PipelineSpec, attempt: Attempt, settings: Settings) -> Object:
    """Templates describe the pods, because `env` and `volumes` are dropped without Kubeflow's webhook."""
    pods, application = spec.spark, spec.application
    driver = _sized(pods.driver, None, application.driver_memory)
    template = driver_template(pods, attempt)
    cores = _cores(spec, template, application.spark_conf.get("spark.kubernetes.driver.request.cores"))
    _tell_size(template, {POD_CORES: cores})
    driver |= {"template": template, "serviceAccount": pods.service_account}
    executor: Object = {}
    if spec.wants_executors:
        executor = _sized(pods.executor, application.executor_cores, application.executor_memory)
        executor |= present(
            template=pod_template(pods, pods.executor, EXECUTOR, attempt), instances=spec.executors or None
        )
        executor["template"]["spec"].setdefault("automountServiceAccountToken", False)
    else:
        driver["kubernetesMaster"] = f"local[{cores}]"
        driver.setdefault("memoryOverhead", LONE_OVERHEAD)
    scaling = application.initial_executors and {"enabled": True, "initialExecutors": application.initial_executors}
    conf = {k: v for k, v in application.spark_conf.items() if k.startswith(SUBMIT_PROPERTIES) and "${" not in v}
    if "spark.jars" in conf:  # A plain path would be one of the Spark operator's own.
        conf["spark.jars"] = re.sub(r"(^|,) */", r"\1local:///", conf["spark.jars"])
    if pods.kerberos:
        conf |= {"spark.kerberos.principal": pods.kerberos.principal, "spark.kerberos.keytab": f"local://{KEYTAB}"}
    return present(
        type="Python",
        pythonVersion="3",
        mode="cluster",
        sparkVersion=SPARK_VERSION,
        image=pods.image or settings.engine_image,
        imagePullPolicy=pods.image_pull_policy,
        imagePullSecrets=pods.image_pull_secrets or None,
        mainApplicationFile=DRIVER_PROGRAM,
        arguments=attempt.arguments,
        sparkConf=conf or None,
        # Only the operator may retry, since only it knows which failures are worth it.
        restartPolicy={"type": "Never"},
        dynamicAllocation=scaling or None,
        driver=driver,
        executor=executor,
    )


def _cores(spec: PipelineSpec, template: Object, requested: str | None = None) -> int:
    """A pod sees all of its node's cores, however few it has asked for."""
    own = template["spec"]["containers"][0].get("resources") or {}
    cpu = requested or (own.get("requests") or {}).get("cpu") or (own.get("limits") or {}).get("cpu")
    return spec.spark.driver.cores or max(1, math.ceil(quantity(cpu or 1)))


def _tell_size(template: Object, variables: dict[str, int]) -> None:
    container = template["spec"]["containers"][0]
    own = [{"name": name, "value": str(value)} for name, value in variables.items()]
    container["env"] = [*own, *(container.get("env") or [])]


def quantity(written: object) -> float:
    """As Kubernetes reads one. It refuses the pod for any other text, so that counts as 0 here."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+(?:e[0-9]{1,2})?)(?:(m)|([kKMGTP])(i?))?", str(written))
    if not found:
        return 0
    power = -1 if found[2] else "KMGTP".index(found[3].upper()) + 1 if found[3] else 0
    return float(found[1]) * math.pow(1024 if found[4] else 1000, power)


def _sized(pod: Pod, cores: int | None, memory: str | None) -> Object:
    return present(cores=pod.cores or cores, memory=pod.memory or memory, memoryOverhead=pod.memory_overhead)


def job(spec: PipelineSpec, attempt: Attempt, settings: Settings) -> Object:
    pods = spec.spark
    template = driver_template(pods, attempt)
    pod, container = template["spec"], template["spec"]["containers"][0]
    pod |= {"restartPolicy": "Never", "serviceAccountName": pods.service_account}
    pod |= present(imagePullSecrets=[{"name": name} for name in pods.image_pull_secrets] or None)
    container |= present(image=pods.image or settings.engine_image, imagePullPolicy=pods.image_pull_policy)
    container["args"] = ["envelope", *attempt.arguments]
    memory = (
        f"{mebibytes(spec.driver_memory or DEFAULT_HEAP) + mebibytes(pods.driver.memory_overhead or LONE_OVERHEAD)}Mi"
    )
    own = container.get("resources") or {}
    requests, limits = (own.get(part) or {} for part in ("requests", "limits"))
    defaults = {"cpu": str(pods.driver.cores or 1), "memory": memory}
    lacking = {name: value for name, value in defaults.items() if name not in requests | limits}
    limits = limits | ({"memory": memory} if "memory" in lacking else {})
    container["resources"] = own | present(requests=lacking | requests or None, limits=limits or None)
    size = math.ceil(quantity(limits.get("memory") or requests["memory"]) / 2**20)
    _tell_size(template, {POD_CORES: _cores(spec, template), POD_MEBIBYTES: size})
    return {"backoffLimit": 0, "template": template}
