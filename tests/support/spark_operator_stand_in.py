"""A stand-in for the Kubeflow Spark Operator's controller, which has no package.

For each SparkApplication it runs the rendered program through the real `spark-submit`, with the rendered arguments,
files, environment and service account, as a local process in place of a pod. It walks through Kubeflow's states.
"""

import json
import os
import signal
import subprocess
import threading
import traceback
from collections import Counter, defaultdict
from contextlib import suppress

import urllib3
from kubeflow_spark_api.models import SparkV1beta2SparkApplication
from kubernetes import client, config

from support.kubelet_stand_in import PodRunner, environment_of, with_mounts
from support.pipelines import ROOT
from support.processes import BIN, eventually, start

APPLICATIONS = ("sparkoperator.k8s.io", "v1beta2")
# As the Dockerfile lays them out.
IMAGE_FILES = {"local:///opt/envelope/driver.py": ROOT / "spark_app" / "driver.py"}


class SparkOperatorStandIn:
    def __init__(self, plane):
        self.plane = plane
        self.api = client.CustomObjectsApi(config.new_client_from_config(str(plane.kubeconfig)))
        self.submissions = Counter()
        self.drivers = {}
        # Namespaces whose applications are left unsubmitted.
        self.held = set()
        # Namespaces whose applications end at once with no driver, each with what their reports hold, or a function
        # that gives that.
        self.instant = {}
        self.names_in = defaultdict(set)
        self.pods = PodRunner(plane)
        self._seen = set()
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._watcher.join()
        for name in list(self.drivers):
            self.kill_driver(name)
        for process in filter(None, self.pods.processes.values()):
            process.kill()

    def kill_driver(self, name):
        if self.drivers[name].poll() is None:
            os.killpg(self.drivers[name].pid, signal.SIGKILL)

    def write_report(self, namespace, run, report):
        self.pods.api.patch_namespaced_config_map(
            f"{run}-report", namespace, {"data": {"report.json": json.dumps(report)}}
        )

    def finish(self, namespace, run, **more):
        eventually(
            lambda: (
                self.write_report(namespace, run, {"runId": run, "status": "Succeeded", "exitCode": 0} | more) is None
            )
        )

    def _watch(self):
        while not self._stop.wait(0.1):
            for take_up in (self._take_up_applications, self._take_up_pods):
                try:
                    take_up()
                except (client.ApiException, urllib3.exceptions.HTTPError):
                    pass  # The API server may be restarting.
                except Exception:
                    # As a real controller does, it goes on. Every later test needs it.
                    traceback.print_exc()

    def _take_up_pods(self):
        self.pods()

    def _take_up_applications(self):
        for application in self.api.list_cluster_custom_object(*APPLICATIONS, "sparkapplications")["items"]:
            metadata = application["metadata"]
            # Kubeflow runs an application again whenever its spec changes.
            version = (metadata["uid"], metadata["generation"])
            if (
                version not in self._seen
                and metadata["namespace"] not in self.held
                and "deletionTimestamp" not in metadata
            ):
                self._seen.add(version)
                self.submissions[metadata["name"]] += 1
                self.names_in[metadata["namespace"]].add(metadata["name"])
                threading.Thread(target=self._run, args=(application,), daemon=True).start()

    def _run(self, application):
        namespace = application["metadata"]["namespace"]
        if namespace in self.instant:
            report = self.instant[namespace]
            self.finish(
                namespace, application["metadata"]["name"], **report(application) if callable(report) else report
            )
            self._set_state(application, "COMPLETED")
            return
        try:
            wait = self._submit(application)
        except subprocess.CalledProcessError as error:
            self._set_state(
                application, "SUBMISSION_FAILED", "FAILED", error=f"failed to run spark-submit: {error.stderr.decode()}"
            )
            return
        except Exception:
            self._set_state(application, "SUBMISSION_FAILED", "FAILED", error=traceback.format_exc())
            return
        self._set_state(application, "SUBMITTED", "RUNNING")
        if code := wait():
            error = f"driver container failed with ExitCode: {code if code > 0 else 128 - code}, Reason: Error"
            self._set_state(application, "FAILING", "FAILED", error=error)
        else:
            self._set_state(application, "SUCCEEDING", "COMPLETED")

    def _submit(self, application):
        SparkV1beta2SparkApplication.from_dict(application)
        name, namespace, spec = (
            application["metadata"]["name"],
            application["metadata"]["namespace"],
            application["spec"],
        )
        pod = spec["driver"]["template"]["spec"]
        container = next(each for each in pod["containers"] if each["name"] == "spark-kubernetes-driver")
        arguments = with_mounts(self.plane, namespace, pod, container, spec["arguments"])
        environment = environment_of(self.plane, namespace, container, spec["driver"]["serviceAccount"])
        conf = spec.get("sparkConf", {}) | {"spark.ui.enabled": "false"}
        command = [
            *(BIN / "spark-submit", "--master", spec["driver"].get("kubernetesMaster", "local[2]")),
            *(part for key, value in conf.items() for part in ("--conf", f"{key}={value}")),
            *(IMAGE_FILES[spec["mainApplicationFile"]], *arguments),
        ]
        self.drivers[name] = start(
            command,
            self.plane.folder / f"{name}.log",
            cwd=container.get("workingDir", self.plane.folder),
            env=environment | {"SPARK_LOCAL_IP": "127.0.0.1"},
            start_new_session=True,
        )
        return self.drivers[name].wait

    def _set_state(self, application, *states, error=None):
        metadata = application["metadata"]
        for state in states:
            status = {"applicationState": {"state": state, "errorMessage": error}, "driverInfo": {}}
            with suppress(Exception):  # A test may have deleted it, or the session may be over.
                self.api.patch_namespaced_custom_object_status(
                    *APPLICATIONS, metadata["namespace"], "sparkapplications", metadata["name"], {"status": status}
                )
