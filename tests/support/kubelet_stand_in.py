"""A stand-in for what a kubelet gives a container: its environment, its credentials and its ConfigMap volumes."""

import base64
import json
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from kubernetes import client, config

from support.processes import BIN, start

FROM_THE_IMAGE = ("XDG_CACHE_HOME", "JAVA_HOME", "JAVA_TOOL_OPTIONS", "HOME", "LANG", "LC_ALL", "TMPDIR")


def environment_of(plane, namespace, container, account):
    environment = {name: os.environ[name] for name in FROM_THE_IMAGE if name in os.environ}
    environment |= {"PATH": f"{BIN}:{os.environ['PATH']}", "KUBECONFIG": str(plane.kubeconfig_of(namespace, account))}
    for source in container.get("envFrom", []):
        data = plane.get(namespace, "secret", source["secretRef"]["name"])["data"]
        environment |= {source["prefix"] + key: base64.b64decode(value).decode() for key, value in data.items()}
    for variable in container.get("env", []):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            encoded = plane.get(namespace, "secret", secret["name"])["data"][secret["key"]]
            environment[variable["name"]] = base64.b64decode(encoded).decode()
        elif source:
            fields = {"metadata.namespace": namespace, "metadata.name": container["name"]}
            environment[variable["name"]] = fields[source["fieldRef"]["fieldPath"]]
        else:
            environment[variable["name"]] = variable["value"]
    return environment


def with_mounts(plane, namespace, pod, container, arguments):
    """With a folder in place of each ConfigMap's mount path. Other volumes must already be at their mount paths."""
    for mount in container.get("volumeMounts", []):
        volume = next(volume for volume in pod["volumes"] if volume["name"] == mount["name"])
        if "configMap" in volume:
            folder = tempfile.mkdtemp(dir=plane.folder)
            for name, text in plane.get(namespace, "configmap", volume["configMap"]["name"])["data"].items():
                Path(folder, name).write_text(text, encoding="utf-8")
            arguments = [argument.replace(mount["mountPath"], folder) for argument in arguments]
    return arguments


class PodRunner:
    """Runs the pods of Jobs, which the real Job controller makes, as local processes."""

    def __init__(self, plane):
        self.plane = plane
        self.api = client.CoreV1Api(config.new_client_from_config(str(plane.kubeconfig)))
        self.processes = {}
        # Namespaces whose pods are left pending.
        self.held = set()

    def __call__(self):
        listed = self.api.list_pod_for_all_namespaces(label_selector="job-name", _preload_content=False)
        pods = {pod["metadata"]["uid"]: pod for pod in json.loads(listed.read())["items"]}
        for uid, pod in pods.items():
            if uid not in self.processes and pod["metadata"]["namespace"] not in self.held:
                self.processes[uid] = None
                threading.Thread(target=self._run, args=(pod,), daemon=True).start()
        for uid, process in self.processes.items():
            if process and (uid not in pods or "deletionTimestamp" in pods[uid]["metadata"]):
                process.terminate()

    def _run(self, pod):
        metadata, [container] = pod["metadata"], pod["spec"]["containers"]
        program, *arguments = with_mounts(self.plane, metadata["namespace"], pod["spec"], container, container["args"])
        environment = environment_of(self.plane, metadata["namespace"], container, pod["spec"]["serviceAccountName"])
        log, folder = self.plane.folder / f"{metadata['name']}.log", container.get("workingDir", self.plane.folder)
        process = self.processes[metadata["uid"]] = start([BIN / program, *arguments], log, cwd=folder, env=environment)
        self.set_status(pod, "Running", {"running": {}})
        code = process.wait()
        self.set_status(
            pod, "Failed" if code else "Succeeded", {"terminated": {"exitCode": code if code >= 0 else 128 - code}}
        )

    def set_status(self, pod, phase, state):
        metadata, [container] = pod["metadata"], pod["spec"]["containers"]
        shown = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": False,
            "restartCount": 0,
        }
        patch = [
            {"op": "add", "path": "/status", "value": {"phase": phase, "containerStatuses": [shown | {"state": state}]}}
        ]
        with suppress(client.ApiException):  # It may have been deleted.
            self.api.patch_namespaced_pod_status(metadata["name"], metadata["namespace"], patch)
