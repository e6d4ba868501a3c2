"""Why a driver has not started, or why it died, from what Kubernetes and the Spark operator say. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from envelope_operator.model.resources import JOBS, Object
from envelope_operator.model.status import moment
from envelope_operator.render.pods import DRIVER

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
NO_SPARK_OPERATOR = "install the Kubeflow Spark Operator so that it watches this namespace, or set launcher: job"
# It submits one application after another, each with a JVM.
SPARK_OPERATOR_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Cause:
    reason: str
    message: str


NO_APPLICATION_KIND = Cause("SparkOperatorMissing", f"the cluster has no SparkApplication kind; {NO_SPARK_OPERATOR}")


def is_executor(pod: Object) -> bool:
    return bool(pod["metadata"]["labels"].get("spark-role") == "executor")


def is_alive(pod: Object) -> bool:
    return pod["status"].get("phase") not in ("Succeeded", "Failed")


def driver_of(pod: Object) -> Object:
    """The status of a driver's own container."""
    own = (each for each in pod["status"].get("containerStatuses", []) if each.get("name") == DRIVER)
    return next(own, {})


def is_kept_alive_by_sidecar(pod: Object) -> bool:
    others = (each.get("state", {}) for each in pod["status"].get("containerStatuses", []))
    return "terminated" in driver_of(pod).get("state", {}) and any("running" in state for state in others)


def has_started(workload: Object, pods: Sequence[Object]) -> bool:
    return _state(workload).get("state") == "RUNNING" or any(p["status"].get("phase") == "Running" for p in pods)


def has_ended(workload: Object) -> bool:
    """No other state of Kubeflow's is final."""
    return _state(workload).get("state") in ("COMPLETED", "FAILED") or bool(_job_ending(workload))


def why_waiting(workload: Object, pods: Sequence[Object], events: Sequence[Object], now: datetime) -> Cause | None:
    if cause := next((cause for pod in pods for cause in _pod_obstacles(pod)), None):
        return cause
    for event in sorted(events, key=lambda event: event.get("lastTimestamp") or "", reverse=True):
        message = event.get("message", "")
        if event.get("reason") == "FailedMount":
            return Cause("MissingReference" if "not found" in message else "VolumeUnavailable", message)
        if event.get("reason") == "FailedCreate" and not pods:
            return Cause("SubmissionFailed", message)
    if _state(workload).get("state") == "SUBMISSION_FAILED":
        return _submission_failure(workload)
    waited = (now - moment(workload["metadata"]["creationTimestamp"])).total_seconds()
    if workload["kind"] != JOBS.name and not (_state(workload) or pods) and waited >= SPARK_OPERATOR_PATIENCE_SECONDS:
        return Cause(
            "SparkOperatorMissing", f"no Spark operator has taken up the SparkApplication; {NO_SPARK_OPERATOR}"
        )
    return None


def why_ended(workload: Object | None, pods: Sequence[Object]) -> Cause:
    """For a driver that reported no outcome."""
    if workload is None:
        return Cause("WorkloadDeleted", "its SparkApplication or Job was deleted")
    for pod in (pod for pod in pods if not is_executor(pod)):
        if pod["status"].get("reason") == "Evicted":
            return Cause("Evicted", f"the driver was evicted: {pod['status'].get('message', '')}")
        for container in _containers(pod):
            ended = container.get("state", {}).get("terminated", {})
            if ended.get("reason") == "OOMKilled":
                cure = "raise spark.driver.memoryOverhead, or use executors"
                return Cause("OOMKilled", f"the driver was killed for using more than its memory; {cure}")
            if ended.get("exitCode"):
                said = " ".join(ended.get("message", "").split())[-500:] or "see its log"
                return Cause(
                    "DriverFailed", f"the driver ended with the status {ended['exitCode']} and no outcome: {said}"
                )
    said = _state(workload).get("errorMessage") or _job_ending(workload).get("message") or "see its log"
    if "spark-submit" in said:
        return _submission_failure(workload)
    return Cause("DriverFailed", f"the driver ended without an outcome: {said}")


def _submission_failure(workload: Object) -> Cause:
    """Spark's message lies between its log and a stack trace."""
    lines = (_state(workload).get("errorMessage") or "").splitlines()
    telling = [line for line in lines if "Exception" in line and not line.startswith("\tat ")] or lines[-1:]
    return Cause("SubmissionFailed", f"the submission failed: {' '.join(telling[:1])[:1500]}")


def _pod_obstacles(pod: Object) -> Iterator[Cause]:
    who = "an executor" if is_executor(pod) else "the driver"
    for condition in pod["status"].get("conditions", []):
        if condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable":
            yield Cause("Unschedulable", f"{who} cannot be scheduled: {condition.get('message', '')}")
    for container in _containers(pod):
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") in PULL_FAILURES:
            # Kubernetes alternates between its messages, and each change would be a write.
            yield Cause("ImagePullFailed", f"the image {container['image']} cannot be pulled; see the pod's Events")
        elif waiting.get("reason") in ("CreateContainerConfigError", "CreateContainerError"):
            message = waiting.get("message", "").partition(" (pod:")[0]
            is_missing = "not found" in message or "couldn't find key" in message
            yield Cause("MissingReference" if is_missing else "ContainerRefused", f"{who} cannot start: {message}")


def _containers(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _state(workload: Object) -> Object:
    return (workload.get("status") or {}).get("applicationState") or {}


def _job_ending(workload: Object) -> Object:
    conditions = (workload.get("status") or {}).get("conditions") or []
    return next((c for c in conditions if c["type"] in ("Complete", "Failed") and c["status"] == "True"), {})
