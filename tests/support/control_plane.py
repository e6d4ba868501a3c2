"""A real etcd, kube-apiserver with RBAC, and controller manager, on loopback. It has no node, so no pod runs."""

import json
import os
import secrets
import subprocess

import yaml

from support import tools
from support.pipelines import SHARED_DATA
from support.processes import eventually, free_port, kill, start

REAL_APPLICATION_CRD = SHARED_DATA / "sparkapplications-crd.yaml"
# A stand-in for Kubeflow's CRD where that is not at hand. It checks no field.
OPEN_APPLICATION_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkapplications.sparkoperator.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, a stand-in for tests"}
spec:
  group: sparkoperator.k8s.io
  scope: Namespaced
  names: {kind: SparkApplication, plural: sparkapplications}
  versions:
    - {name: v1beta2, served: true, storage: true, subresources: {status: {}},
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"""


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.processes = []
        self.certificate = folder / "apiserver.crt"

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            kill(process)

    def _start(self):
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._serve(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        )
        token = secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        # The server makes this key for its certificate, and here it signs service account tokens too.
        key = self.folder / "apiserver.key"
        self._serve(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
            *(f"--cert-dir={self.folder}", f"--token-auth-file={self.folder / 'tokens.csv'}"),
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://cluster.example.com",
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--feature-gates=WatchList=false",  # It needs a newer etcd.
        )
        self.kubeconfig = self._write_kubeconfig("admin", token)
        eventually(lambda: self.kubectl("get", "--raw", "/readyz"))

    def start_controllers(self):
        """After the CRDs are installed: the garbage collector is slow to notice later ones."""
        self._serve(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            *(
                "--leader-elect=false",
                "--secure-port=0",
                "--controllers=garbagecollector,namespace,serviceaccount,job,clusterrole-aggregation,resourcequota",
            ),
        )

    def restart_api_server(self):
        kill(self.processes[1])
        self.processes[1] = start(self.processes[1].args, self.folder / "kube-apiserver.log")
        eventually(lambda: self.kubectl("get", "--raw", "/readyz"))

    def install_application_crd(self):
        text = REAL_APPLICATION_CRD.read_text() if REAL_APPLICATION_CRD.exists() else OPEN_APPLICATION_CRD
        self.kubectl("apply", "--server-side", "-f", "-", stdin=text)
        eventually(lambda: self.kubectl("wait", "--for=condition=Established", "crd", "--all"))

    def _serve(self, name, *arguments):
        self.processes.append(start([tools.program("cluster", name), *arguments], self.folder / f"{name}.log"))

    def _write_kubeconfig(self, name, token):
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path = self.folder / f"{name}-{secrets.token_hex(4)}.conf"
        path.write_text(yaml.safe_dump(config))
        return path

    def kubeconfig_of(self, namespace, account):
        """Credentials with the rights of that service account and no others."""
        return self._write_kubeconfig(account, self.kubectl("-n", namespace, "create", "token", account).strip())

    def call(self, program, *arguments, stdin=None):
        environment = os.environ | {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)}
        command = [tools.program("cluster", program), *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr or done.stdout
        return done.stdout

    def kubectl(self, *arguments, stdin=None):
        return self.call("kubectl", *arguments, stdin=stdin)

    def get(self, namespace, *what):
        return json.loads(self.kubectl("-n", namespace, "get", *what, "-o", "json"))
