"""The chart, really installed, with its operator running as a local process under the chart's service account."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from support.kubelet_stand_in import environment_of
from support.pipelines import ROOT, manifest
from support.processes import BIN, eventually, free_port, kill, start

CHART = ROOT / "charts" / "envelope-operator"
SYSTEM = "envelope-system"


class Installation:
    def __init__(self, plane, smtp_url, webhook_url, namespaces, *settings, chart=CHART):
        self.plane, self.smtp_url = plane, smtp_url
        self.log = plane.folder / "operator.log"
        self.process, self.webhook_address = None, f"127.0.0.1:{free_port()}"
        made = ({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in (SYSTEM, *namespaces))
        plane.kubectl("create", "-f", "-", stdin="\n".join(map(json.dumps, made)))
        plane.kubectl("-n", SYSTEM, "create", "secret", "generic", "smtp", f"--from-literal=url={smtp_url}")
        plane.kubectl("-n", SYSTEM, "create", "secret", "generic", "hooks", f"--from-literal=team-chat={webhook_url}")
        plane.call(
            *("helm", "install", "envelope-operator", chart, "-n", SYSTEM, "--set", "smtp.secretName=smtp"),
            *["--set", f"admission.url=https://{self.webhook_address}"] * (chart == CHART),
            *("--set", "webhooks.secretName=hooks", "--set", "smtp.allowedDomains={example.com}"),
            *("--set-json", f"pipelineNamespaces={json.dumps(namespaces)}", *(f"--set={each}" for each in settings)),
        )

    def environment(self):
        pod = self.plane.get(SYSTEM, "deployment", "envelope-operator")["spec"]["template"]["spec"]
        [self.container] = pod["containers"]
        self.health = f"http://127.0.0.1:{free_port()}{self.container['livenessProbe']['httpGet']['path']}"
        self.metrics_address = f"127.0.0.1:{free_port()}"
        on_loopback = {"ENVELOPE_HEALTH_URL": self.health, "ENVELOPE_METRICS_ADDRESS": self.metrics_address}
        # Where the API server does not look, so that invalid resources reach the controllers. A test may say otherwise.
        on_loopback["ENVELOPE_ADMISSION_ADDRESS"] = "127.0.0.1:0"
        return environment_of(self.plane, SYSTEM, self.container, pod["serviceAccountName"]) | on_loopback

    def start_operator(self, **overrides):
        environment = self.environment() | overrides
        self.process = start(
            [BIN / self.container["command"][0], *self.container["command"][1:]], self.log, env=environment
        )
        eventually(lambda: build_opener(ProxyHandler({})).open(self.health, timeout=5).status == 200)

    def start_with_webhook(self):
        self.start_operator(ENVELOPE_ADMISSION_ADDRESS=self.webhook_address)
        wrong = json.dumps(manifest("DQTarget", "wrong", {"type": "CHECKS", "typo": 1}))

        def refuses():
            try:
                self.plane.kubectl("create", "--dry-run=server", "-f", "-", stdin=wrong)
            except AssertionError as error:
                return "denied the request" in str(error)

        eventually(refuses)

    @contextmanager
    def mortal_operator(self):
        """Gives a function that runs an operator until that point of its work, and says whether it came that far."""
        command, pipes = [sys.executable, "-P", ROOT / "tests/support/mortal_operator.py"], subprocess.PIPE
        with (
            self.log.open("ab") as log,
            subprocess.Popen(
                command, stdin=pipes, stdout=pipes, stderr=log, text=True, env=self.environment()
            ) as lives,
        ):

            def is_killed_at(point):
                print(point, file=lives.stdin, flush=True)
                return lives.stdout.readline().strip() == "SIGKILL"

            yield is_killed_at
            lives.stdin.close()

    def metrics_text(self):
        return build_opener(ProxyHandler({})).open(f"http://{self.metrics_address}/metrics", timeout=5).read().decode()

    def metrics(self, **labels):
        samples = (
            sample for family in text_string_to_metric_families(self.metrics_text()) for sample in family.samples
        )
        return {sample.name: sample.value for sample in samples if labels.items() <= sample.labels.items()}

    def kill_operator(self):
        kill(self.process)

    def reconcile_again(self):
        """Returns once a new operator has made its passes, so that a test can assert what it did not do."""
        self.kill_operator()
        self.start_operator()
        for kind in ("EnvelopePipeline", "DQTarget"):
            count = len(self.plane.get(SYSTEM, kind, "--all-namespaces")["items"])
            eventually(lambda kind=kind, count=count: self.passes(kind) >= count)

    def passes(self, kind):
        return self.metrics(kind=kind).get("envelope_reconcile_duration_seconds_count", 0)


class Namespace:
    """kubectl, as a user of one namespace has it."""

    def __init__(self, plane, name, patience=90):
        self.plane, self.name, self.patience = plane, name, patience

    def kubectl(self, *arguments, stdin=None):
        return self.plane.kubectl("-n", self.name, *arguments, stdin=stdin)

    def apply(self, *documents):
        self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, documents)))

    def wait(self, condition, resource="envp/test"):
        try:
            self.kubectl("wait", f"--for=condition={condition}", resource, f"--timeout={self.patience}s")
        except AssertionError as error:
            raise AssertionError(f"{error}{self.status(resource)}") from None
        return self.status(resource)

    def status(self, resource="envp/test"):
        return self.plane.get(self.name, resource)["status"]

    def run_now(self, token, name="test"):
        self.kubectl("annotate", "envp", name, f"envelope.dev/run-now={token}", "--overwrite")

    def turn_back(self, name="test", **delta):
        """As if the operator had been away since that day's start."""
        eventually(lambda: self.status(f"envp/{name}")["schedule"])
        earlier = (datetime.now(UTC) - timedelta(**delta)).strftime("%Y-%m-%dT00:00:00Z")
        patch = json.dumps({"status": {"schedule": {"nextRun": earlier}}})
        self.kubectl("patch", "envp", name, "--subresource=status", "--type=merge", "-p", patch)

    def restore(self):
        """As from a backup, which keeps metadata and the specification."""
        items = self.plane.get(self.name, "dqt,envr,envp")["items"]
        self.kubectl("delete", "envelope", "--all")
        for item in items:
            del item["status"], item["metadata"]["uid"], item["metadata"]["resourceVersion"]
        self.kubectl("create", "-f", "-", stdin="\n".join(map(json.dumps, items)))

    def phases(self):
        return Counter(item["status"].get("phase") for item in self.plane.get(self.name, "envp")["items"])

    def names(self, kind):
        return [item["metadata"]["name"] for item in self.plane.get(self.name, kind)["items"]]

    def events(self, kind="EnvelopePipeline"):
        return [
            event for event in self.plane.get(self.name, "events")["items"] if event["involvedObject"]["kind"] == kind
        ]

    def reasons(self, kind="EnvelopePipeline"):
        return [event["reason"] for event in self.events(kind)]


def day(days_ago):
    return (datetime.now(UTC) - timedelta(days_ago)).date().isoformat()


def request(name, pipeline="test", **spec):
    return manifest("EnvelopeRun", name, {"pipelineRef": {"name": pipeline}} | spec)


def on_a_volume(folder, **more):
    """`spec.spark` with a persistent volume that the stand-in finds already in place."""
    return {
        "workingDir": str(folder),
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": str(folder)}],
        **more,
    }


def as_a_job(folder):
    """For a test whose subject is not `spark-submit`, since a Job starts no JVM."""
    return {"launcher": "job", "spark": on_a_volume(folder)}


def condition(status, kind):
    return next(each for each in status["conditions"] if each["type"] == kind)


def held_until_released(folder):
    """A step whose query comes through a pipe, so that its run stays open until the test writes the query."""
    os.mkfifo(folder / "query.sql")
    return {"deriver": {"type": "sql", "query.file": "query.sql"}}, lambda query: (folder / "query.sql").write_text(
        query
    )
