"""The `spec` of a run's SparkApplication or Job."""

from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.pods import KEYTAB, Pod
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
    driver |= {
        "template": driver_template(pods, attempt),
        "serviceAccount": pods.service_account or settings.service_account,
    }
    executor: Object = {}
    if spec.wants_executors:
        executor = _sized(pods.executor, application.executor_cores, application.executor_memory)
        executor |= present(
            template=pod_template(pods, pods.executor, EXECUTOR, attempt), instances=spec.executors or None
        )
    else:
        driver["kubernetesMaster"] = f"local[{pods.driver.cores or '*'}]"
        driver.setdefault("memoryOverhead", LONE_OVERHEAD)
    scaling = application.initial_executors and {"enabled": True, "initialExecutors": application.initial_executors}
    conf = {k: v for k, v in application.spark_conf.items() if k.startswith(SUBMIT_PROPERTIES) and "${" not in v}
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


def _sized(pod: Pod, cores: int | None, memory: str | None) -> Object:
    return present(cores=pod.cores or cores, memory=pod.memory or memory, memoryOverhead=pod.memory_overhead)


def job(spec: PipelineSpec, attempt: Attempt, settings: Settings) -> Object:
    pods = spec.spark
    template = driver_template(pods, attempt)
    pod, container = template["spec"], template["spec"]["containers"][0]
    pod |= {"restartPolicy": "Never", "serviceAccountName": pods.service_account or attempt.name}
    pod |= present(imagePullSecrets=[{"name": name} for name in pods.image_pull_secrets] or None)
    container |= present(image=pods.image or settings.engine_image, imagePullPolicy=pods.image_pull_policy)
    container["args"] = ["envelope", *attempt.arguments]
    memory = (
        f"{mebibytes(spec.driver_memory or DEFAULT_HEAP) + mebibytes(pods.driver.memory_overhead or LONE_OVERHEAD)}Mi"
    )
    container.setdefault(
        "resources", {"requests": {"cpu": str(pods.driver.cores or 1), "memory": memory}, "limits": {"memory": memory}}
    )
    return {"backoffLimit": 0, "template": template}
