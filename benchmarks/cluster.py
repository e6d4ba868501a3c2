"""The operator against a real API server, and a run in real pods."""

import itertools
import re
import shutil
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import yaml
from kubernetes import client, config, watch
from prometheus_client.parser import text_string_to_metric_families
from timing import check_same_rows, median, print_heading, print_row, race, ratio
from whole_process import ROOT, steps

from envelope_engine.spec.model.pods import SparkPods
from envelope_operator.render.pods import Attempt, pod_template

sys.path.append(str(ROOT / "tests"))

from support.control_plane import ControlPlane
from support.installation import Installation, Namespace, on_a_volume
from support.mailpit import Mailpit
from support.node import ENGINE_IMAGE, ClusterSubmitter, Node
from support.spark_operator_stand_in import APPLICATIONS
from support.webhook_receiver import WebhookReceiver

GROUP = ("envelope.dev", "v1alpha1")


def operator(folder: Path) -> None:
    example, _ = yaml.safe_load_all((ROOT / "examples/orders/pipeline.yaml").read_text())
    example["spec"]["spark"] = on_a_volume(folder)
    twenty_steps = example | {"spec": {"steps": steps(20)}}
    with ControlPlane(folder) as plane, Mailpit(folder) as mailpit, WebhookReceiver() as webhook:
        installation = Installation(plane, mailpit.url, webhook.url, ["latency", "many", "schedules", "failover"])
        plane.install_application_crd()
        installation.start_with_webhook()
        api = client.CustomObjectsApi(config.new_client_from_config(str(plane.kubeconfig)))
        try:
            print_heading("The operator", "Result")
            quantiles = statistics.quantiles(submission_seconds(api, example), n=20)
            print_row(
                "From apply to the SparkApplication, with the webhook",
                f"median {1000 * quantiles[9]:.0f} ms, 95th percentile {1000 * quantiles[18]:.0f} ms",
            )
            print_row("5,000 pipelines of 20 steps, applied and submitted", crowd(api, installation, twenty_steps))
            print_row("400 schedules due in one minute", schedules(api, twenty_steps))
            print_row("Writes in 40 idle seconds, besides the Lease's", idle_writes(plane))
            print_row("From killing the leader to the other replica's first run", failover(api, installation, example))
        finally:
            installation.kill_operator()


def crowd(api: client.CustomObjectsApi, installation: Installation, document: dict) -> str:
    """The servers' CPU time tells a slow machine from a slow operator."""
    processes = [psutil.Process(each.pid) for each in (installation.process, *installation.plane.processes[:2])]
    before, started = [sum(each.cpu_times()[:2]) for each in processes], time.perf_counter()
    apply_many(api, "many", document, 5000)
    await_applications(api, "many", 5000)
    seconds, memory = time.perf_counter() - started, peak_megabytes(installation.process.pid)
    own, *servers = (sum(each.cpu_times()[:2]) - earlier for each, earlier in zip(processes, before, strict=True))
    return f"{seconds:.1f} s, in {memory:.0f} MB; CPU {own:.0f} s, and {sum(servers):.0f} s in etcd and the API server"


def apply_many(api: client.CustomObjectsApi, namespace: str, document: dict, count: int) -> None:
    for number in range(count):
        named = document | {"metadata": {"name": f"p{number}"}}
        api.create_namespaced_custom_object(*GROUP, namespace, "envelopepipelines", named)


def await_applications(api: client.CustomObjectsApi, namespace: str, count: int) -> None:
    def made() -> int:
        page = api.list_namespaced_custom_object(*APPLICATIONS, namespace, "sparkapplications", limit=1)
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    while made() < count:
        time.sleep(0.2)


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def submission_seconds(api: client.CustomObjectsApi, example: dict) -> list[float]:
    created = watch.Watch().stream(api.list_namespaced_custom_object, *APPLICATIONS, "latency", "sparkapplications")
    seconds = []
    for number in range(501):
        started = time.perf_counter()
        api.create_namespaced_custom_object(
            *GROUP, "latency", "envelopepipelines", example | {"metadata": {"name": f"p{number}"}}
        )
        next(created)
        seconds.append(time.perf_counter() - started)
        time.sleep(0.1)
    return seconds[1:]


def schedules(api: client.CustomObjectsApi, document: dict) -> str:
    due = (datetime.now(UTC) + timedelta(seconds=80)).replace(second=0, microsecond=0)
    spec = document["spec"] | {"schedule": f"{due.minute} {due.hour} * * *", "concurrencyPolicy": "Allow"}
    apply_many(api, "schedules", document | {"spec": spec}, 400)
    await_applications(api, "schedules", 400)
    seconds = (datetime.now(UTC) - due).total_seconds()
    time.sleep(max(0, 65 - seconds))
    made = api.list_namespaced_custom_object(*APPLICATIONS, "schedules", "sparkapplications")["items"]
    pipelines = {each["metadata"]["labels"]["envelope.dev/pipeline"] for each in made}
    return f"{len(made)} runs of {len(pipelines)} pipelines, the last {seconds:.1f} s after the tick"


def idle_writes(plane: ControlPlane) -> int:
    """As the API server counts them, with all those pipelines waiting for their drivers."""

    def writes() -> float:
        families = text_string_to_metric_families(plane.kubectl("get", "--raw", "/metrics"))
        samples = next(family.samples for family in families if family.name == "apiserver_request")
        ours = (each for each in samples if each.labels["resource"] != "leases")
        return sum(each.value for each in ours if each.labels["verb"] not in ("GET", "LIST", "WATCH"))

    before = writes()
    time.sleep(40)
    return int(writes() - before)


def failover(api: client.CustomObjectsApi, installation: Installation, example: dict) -> str:
    leader = installation.process
    installation.start_operator(POD_NAME="second")
    time.sleep(10)
    leader.kill()
    started = time.perf_counter()
    apply_many(api, "failover", example, 1)
    await_applications(api, "failover", 1)
    return f"{time.perf_counter() - started:.1f} s"


def pods(folder: Path) -> None:
    """On the real node: tests/e2e/run.sh .venv/bin/python benchmarks/run.py pods"""
    data = folder / "data"
    shutil.copytree(ROOT / "examples", data / "examples")
    shutil.copy(ROOT / "benchmarks" / "orders_by_hand.py", data)
    example, _ = yaml.safe_load_all((ROOT / "examples/orders/pipeline.yaml").read_text())
    node, numbers = Node(folder), itertools.count()
    team = Namespace(node, "bench")
    node.install("smtp://mail.example.com", [team.name])
    node.provide_volume(team.name, data)

    # The script's driver makes its executors' pods itself.
    team.kubectl("create", "rolebinding", "by-hand", "--clusterrole=edit", f"--serviceaccount={team.name}:default")

    def ours(launcher: str):
        def run() -> None:
            name = f"p{next(numbers)}"
            spec = example["spec"] | {"launcher": launcher, "spark": on_a_volume("/data")}
            team.apply(example | {"metadata": {"name": name}, "spec": spec})
            team.wait("Succeeded", f"envp/{name}")

        return run

    def by_hand(master: str | None):
        def run() -> None:
            name, template = f"p{next(numbers)}", folder / "pod.yaml"
            attempt = Attempt(team.name, name, name, datetime.now(UTC), {}, {})
            volume = SparkPods.read(on_a_volume("/data"))
            template.write_text(yaml.safe_dump(pod_template(volume, volume.driver, "spark", attempt)))
            conf = {
                f"spark.kubernetes.{role}.{key}": value
                for role in ("driver", "executor")
                for key, value in [("podTemplateFile", template), ("request.cores", "200m")]
            }
            conf |= {"spark.kubernetes.container.image": ENGINE_IMAGE, "spark.kubernetes.driver.pod.name": name}
            conf |= {"spark.kubernetes.driver.master": master, "spark.executor.instances": 1}
            node.spark_submit(
                team.name, "local:///data/orders_by_hand.py", ["examples/orders/orders.csv", "/data/by_hand"], conf
            )
            if node.exit_code_of(team.name, name):
                raise SystemExit(team.kubectl("logs", name))

        return run

    rivals = {
        "PySpark script, with one executor": by_hand(None),
        "PySpark script, driver alone": by_hand("local[*]"),
        "`launcher: job`": ours("job"),
        "`launcher: sparkapplication`": ours("sparkapplication"),
    }
    with ClusterSubmitter(node):
        seconds = race(rivals, rounds=3)
    check_same_rows(data / "by_hand", data / "out" / "revenue")
    print_heading("The example, from submission to success", "Time", "Faster than the first by", "Than the second")
    first, second, *_ = seconds.values()
    for name, each in seconds.items():
        print_row(name, median(each), ratio(first, each), ratio(second, each))
