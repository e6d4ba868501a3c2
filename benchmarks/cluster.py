"""The operator against a real API server, with the tests' stand-in in place of Kubeflow's controller and pods."""

import shutil
import statistics
import sys
import time
from pathlib import Path

import yaml
from kubernetes import client, config, watch
from timing import median, print_heading, print_row, race

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from support.control_plane import ControlPlane  # noqa: E402
from support.installation import Installation, Namespace, on_a_volume  # noqa: E402
from support.mailpit import Mailpit  # noqa: E402
from support.spark_operator_stand_in import APPLICATIONS, SparkOperatorStandIn  # noqa: E402
from support.webhook_receiver import WebhookReceiver  # noqa: E402

PIPELINES = ("envelope.dev", "v1alpha1", "latency", "envelopepipelines")


def operator(folder: Path) -> None:
    shutil.copytree(ROOT / "examples", folder / "examples")
    example, _ = yaml.safe_load_all((ROOT / "examples/orders/pipeline.yaml").read_text())
    example["spec"]["spark"] = on_a_volume(folder)
    (folder / "cluster").mkdir()
    with ControlPlane(folder / "cluster") as plane, Mailpit(folder) as mailpit, WebhookReceiver() as webhook:
        installation = Installation(plane, mailpit.url, webhook.url, ["latency", "runs"])
        plane.install_application_crd()
        installation.start_operator()
        try:
            print_heading("The example, from apply to", "Median", "95th percentile")
            with SparkOperatorStandIn(plane) as kubeflow:
                kubeflow.held.add("latency")
                team = Namespace(plane, "runs")

                def to_the_end() -> None:
                    team.apply(example)
                    team.wait("Succeeded", "envp/orders")
                    team.kubectl("delete", "envp", "orders")

                print_row("`Succeeded`", median(race({"run": to_the_end}, rounds=3)["run"]), "")
            seconds = submission_seconds(plane, example)
            print_row(
                "its SparkApplication", *(f"{1000 * statistics.quantiles(seconds, n=20)[i]:.0f} ms" for i in (9, 18))
            )
        finally:
            installation.kill_operator()


def submission_seconds(plane: ControlPlane, example: dict) -> list[float]:
    api = client.CustomObjectsApi(config.new_client_from_config(str(plane.kubeconfig)))
    created = watch.Watch().stream(api.list_namespaced_custom_object, *APPLICATIONS, "latency", "sparkapplications")
    seconds = []
    for number in range(101):
        started = time.perf_counter()
        api.create_namespaced_custom_object(*PIPELINES, example | {"metadata": {"name": f"p{number}"}})
        next(created)
        seconds.append(time.perf_counter() - started)
        time.sleep(0.1)
    return seconds[1:]
