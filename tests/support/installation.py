"""The chart, really installed, with its operator running as a local process under the chart's service account."""

import json
import os
from urllib.request import ProxyHandler, build_opener

import yaml

from support.kubelet_stand_in import environment_of
from support.pipelines import ROOT
from support.processes import BIN, eventually, free_port, kill, start

CHART = ROOT / "charts" / "envelope-operator"
SYSTEM = "envelope-system"


class Installation:
    def __init__(self, plane, smtp_url, webhook_url, namespaces):
        self.plane = plane
        self.log = plane.folder / "operator.log"
        self.process = None
        for namespace in (SYSTEM, *namespaces):
            plane.kubectl("create", "namespace", namespace)
        plane.kubectl("-n", SYSTEM, "create", "secret", "generic", "smtp", f"--from-literal=url={smtp_url}")
        plane.kubectl("-n", SYSTEM, "create", "secret", "generic", "hooks", f"--from-literal=team-chat={webhook_url}")
        plane.call(
            *("helm", "install", "envelope-operator", CHART, "-n", SYSTEM, "--set", "smtp.secretName=smtp"),
            *("--set", "webhooks.secretName=hooks", "--set", "smtp.allowedDomains={example.com}"),
            *("--set-json", f"pipelineNamespaces={json.dumps(namespaces)}"),
        )

    def start_operator(self, **overrides):
        pod = self.plane.get(SYSTEM, "deployment", "envelope-operator")["spec"]["template"]["spec"]
        [container] = pod["containers"]
        health = f"http://127.0.0.1:{free_port()}{container['livenessProbe']['httpGet']['path']}"
        environment = environment_of(self.plane, SYSTEM, container, pod["serviceAccountName"])
        command = [BIN / container["command"][0], *container["command"][1:]]
        self.process = start(command, self.log, env=environment | {"ENVELOPE_HEALTH_URL": health} | overrides)
        eventually(lambda: build_opener(ProxyHandler({})).open(health, timeout=5).status == 200)

    def kill_operator(self):
        kill(self.process)


class Namespace:
    """kubectl, as a user of one namespace has it."""

    def __init__(self, plane, name):
        self.plane, self.name = plane, name

    def kubectl(self, *arguments, stdin=None):
        return self.plane.kubectl("-n", self.name, *arguments, stdin=stdin)

    def apply(self, *documents):
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(documents))

    def wait(self, condition, resource="envp/test"):
        try:
            self.kubectl("wait", f"--for=condition={condition}", resource, "--timeout=90s")
        except AssertionError as error:
            raise AssertionError(f"{error}{self.status(resource)}") from None
        return self.status(resource)

    def status(self, resource="envp/test"):
        return self.plane.get(self.name, resource)["status"]

    def names(self, kind):
        return [item["metadata"]["name"] for item in self.plane.get(self.name, kind)["items"]]

    def events(self, kind="EnvelopePipeline"):
        return [
            event for event in self.plane.get(self.name, "events")["items"] if event["involvedObject"]["kind"] == kind
        ]

    def reasons(self, kind="EnvelopePipeline"):
        return [event["reason"] for event in self.events(kind)]


def on_a_volume(folder, **more):
    """`spec.spark` with a persistent volume that the stand-in finds already in place."""
    return {
        "workingDir": str(folder),
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": str(folder)}],
        **more,
    }


def condition(status, kind):
    return next(each for each in status["conditions"] if each["type"] == kind)


def held_until_released(folder):
    """A step whose query comes through a pipe, so that its run stays open until the test writes the query."""
    os.mkfifo(folder / "query.sql")
    return {"deriver": {"type": "sql", "query.file": "query.sql"}}, lambda query: (folder / "query.sql").write_text(
        query
    )
