"""A stand-in for what a kubelet gives a container: its environment, its credentials and its ConfigMap volumes."""

import base64
import os
import tempfile
from pathlib import Path

from support.processes import BIN

FROM_THE_IMAGE = ("JAVA_HOME", "HOME", "LANG", "LC_ALL", "TMPDIR")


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
            assert source["fieldRef"]["fieldPath"] == "metadata.namespace"
            environment[variable["name"]] = namespace
        else:
            environment[variable["name"]] = variable["value"]
    return environment


def mount_config_maps(plane, namespace, pod, container):
    """From each mount path to the folder that stands for it. Other volumes must already be at their mount paths."""
    folders = {}
    for mount in container.get("volumeMounts", []):
        volume = next(volume for volume in pod["volumes"] if volume["name"] == mount["name"])
        if "configMap" in volume:
            folders[mount["mountPath"]] = tempfile.mkdtemp(dir=plane.folder)
            for name, text in plane.get(namespace, "configmap", volume["configMap"]["name"])["data"].items():
                Path(folders[mount["mountPath"]], name).write_text(text, encoding="utf-8")
    return folders
