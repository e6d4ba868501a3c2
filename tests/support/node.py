"""The real node that tests/e2e/run.sh has started, with the chart installed on it."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import yaml

from support.control_plane import ControlPlane
from support.installation import CHART, SYSTEM
from support.processes import BIN
from support.spark_operator_stand_in import SparkOperatorStandIn

# The node's own address in the cluster's private network.
HOST = "10.244.0.1"
ENGINE_IMAGE = "localhost/envelope-engine:e2e"


class Node(ControlPlane):
    def __init__(self, folder):
        self.folder, self.kubeconfig = folder, Path(os.environ["STATE"], "admin.conf")

    def install(self, smtp_url, namespaces):
        self.install_application_crd()
        for namespace in (SYSTEM, *namespaces):
            if namespace != "default":
                self.kubectl("create", "namespace", namespace)
            self.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl("-n", SYSTEM, "create", "secret", "generic", "smtp", f"--from-literal=url={smtp_url}")
        values = {
            "image": {"repository": "localhost/envelope-operator", "tag": "e2e", "pullPolicy": "Never"},
            "engineImage": {"repository": "localhost/envelope-engine", "tag": "e2e"},
            "smtp": {"secretName": "smtp"},
            "pipelineNamespaces": list(namespaces),
        }
        self.call(
            "helm",
            "install",
            "envelope-operator",
            CHART,
            "-n",
            SYSTEM,
            "--wait",
            "-f",
            "-",
            stdin=yaml.safe_dump(values),
        )

    def provide_volume(self, namespace, folder):
        """A claim named `data` on that folder."""
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, 185, 185)
        size = {"accessModes": ["ReadWriteMany"], "storageClassName": namespace}
        volume = size | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}}
        claim = size | {"resources": {"requests": {"storage": "1Gi"}}}
        documents = [
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}, "spec": volume},
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
        ]
        self.kubectl("-n", namespace, "apply", "-f", "-", stdin=yaml.safe_dump_all(documents))

    def spark_submit(self, namespace, program, arguments, conf):
        """In cluster mode. It returns once the driver's pod exists."""
        conf = {
            "spark.kubernetes.namespace": namespace,
            "spark.kubernetes.submission.waitAppCompletion": "false",
        } | conf
        command = [
            *(BIN / "spark-submit", "--master", "k8s://https://127.0.0.1:6443", "--deploy-mode", "cluster"),
            *(part for key, value in conf.items() if value is not None for part in ("--conf", f"{key}={value}")),
            *(program, *arguments),
        ]
        environment = os.environ | {"KUBECONFIG": str(self.kubeconfig), "PATH": f"{BIN}:{os.environ['PATH']}"}
        subprocess.run(command, env=environment, check=True, capture_output=True)

    def exit_code_of(self, namespace, pod):
        """It waits for the end. A pod that is deleted counts as killed."""
        ending = "{.status.containerStatuses[0].state.terminated.exitCode}"
        with suppress(AssertionError):
            return int(
                self.kubectl(
                    "-n",
                    namespace,
                    "wait",
                    f"pod/{pod}",
                    "--timeout=5m",
                    f"--for=jsonpath={ending}",
                    "-o",
                    f"jsonpath={ending}",
                )
            )
        return 137


class ClusterSubmitter(SparkOperatorStandIn):
    """The stand-in for Kubeflow's controller, with `spark-submit` in cluster mode and so with real pods."""

    def _take_up_pods(self):
        pass  # The node has a real kubelet.

    def _submit(self, application):
        metadata, spec = application["metadata"], application["spec"]
        name, driver = metadata["name"], spec["driver"]
        conf = spec.get("sparkConf", {}) | {
            "spark.kubernetes.driver.pod.name": f"{name}-driver",
            "spark.kubernetes.container.image": spec["image"],
            "spark.kubernetes.authenticate.driver.serviceAccountName": driver["serviceAccount"],
            "spark.kubernetes.driver.master": driver.get("kubernetesMaster"),
            "spark.executor.instances": spec["executor"].get("instances"),
        }
        owner = {key: application[key] for key in ("apiVersion", "kind")} | {"name": name, "uid": metadata["uid"]}
        for role in (role for role in ("driver", "executor") if spec[role]):
            template = self.plane.folder / f"{name}-{role}.yaml"
            spec[role]["template"]["metadata"]["ownerReferences"] = [owner]
            template.write_text(yaml.safe_dump(spec[role]["template"]))
            conf |= {f"spark.{role}.{key}": spec[role].get(key) for key in ("cores", "memory", "memoryOverhead")}
            conf[f"spark.kubernetes.{role}.podTemplateFile"] = template
            conf[f"spark.kubernetes.{role}.podTemplateContainerName"] = f"spark-kubernetes-{role}"
        self.plane.spark_submit(metadata["namespace"], spec["mainApplicationFile"], spec["arguments"], conf)
        return lambda: self.plane.exit_code_of(metadata["namespace"], f"{name}-driver")
