"""The chart, and what Helm and Argo CD make of our resources."""

import json
import re
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from support import tools
from support.control_plane import ControlPlane
from support.installation import CHART, SYSTEM, Installation, Namespace
from support.invalid import ONE, PRINT
from support.pipelines import pipeline, save, target
from support.processes import eventually, free_port, kill, start

pytestmark = pytest.mark.cluster
STEPS = {"a": ONE | PRINT}


def template(plane, *settings):
    return plane.call(
        "helm", "template", "envelope-operator", CHART, "-n", SYSTEM, *(f"--set={each}" for each in settings)
    )


def test_every_render_is_the_same_and_a_wrong_value_is_refused(plane):
    everything = (
        "metrics.serviceMonitor=true",
        "metrics.prometheusRule=true",
        "nodeSelector.pool=a",
        "metrics.labels.x=y",
        "networkPolicy.enabled=true",
    )
    assert template(plane, *everything) == template(plane, *everything)
    kinds = {document["kind"] for document in yaml.safe_load_all(template(plane, *everything)) if document}
    assert {"ServiceMonitor", "PrometheusRule", "PodDisruptionBudget", "NetworkPolicy"} <= kinds
    for wrong, words in [
        ("replica=1", "replica"),
        ("maxConcurrentRuns=-1", "minimum"),
        (f"pipelineNamespaces={{{SYSTEM}}}", "own"),
    ]:
        with pytest.raises(AssertionError, match=words):
            template(plane, wrong)


def test_the_alert_rules_fire_on_the_operators_own_metrics(team, installation):
    team.apply(pipeline({"a": ONE}))
    team.wait("Stalled")
    scraping = [{"job_name": "operator", "static_configs": [{"targets": [installation.metrics_address]}]}]
    settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "scrape_configs": scraping}
    Path("config.yaml").write_text(yaml.safe_dump(settings | {"rule_files": [str(CHART / "alert-rules.yaml")]}))
    address = f"127.0.0.1:{free_port()}"
    server = start(
        [tools.program("prometheus", "prometheus"), "--config.file=config.yaml", f"--web.listen-address={address}"],
        "log",
    )

    def summaries():
        alerts = json.load(build_opener(ProxyHandler({})).open(f"http://{address}/api/v1/alerts"))["data"]["alerts"]
        return [alert["annotations"]["summary"] for alert in alerts]

    try:
        eventually(lambda: f"{team.name}/test is Invalid." in summaries())
        assert not any("No replica" in summary for summary in summaries())
    finally:
        kill(server)
    used = set(re.findall(r"envelope_\w+", (CHART / "alert-rules.yaml").read_text()))
    assert used <= set(re.findall(r"# TYPE (\w+)", installation.metrics_text()))


def test_the_pods_pass_the_restricted_profile(plane, team):
    plane.kubectl("label", "namespace", team.name, "pod-security.kubernetes.io/enforce=restricted")
    documents = {document["kind"]: document for document in yaml.safe_load_all(template(plane)) if document}
    for spec in (documents["Deployment"]["spec"]["template"]["spec"], documents["Pod"]["spec"]):
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "trial"},
            "spec": spec | {"serviceAccountName": "default"},
        }
        team.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(pod))
    team.apply(pipeline(STEPS, launcher="job"))
    assert team.wait("Succeeded")["run"]["launcher"] == "job"


def test_it_takes_no_rights_in_kube_system_and_serves_a_namespace_that_comes_later(plane, team, installation, kubeflow):
    operator = f"--as=system:serviceaccount:{SYSTEM}:envelope-operator"
    system, late = Namespace(plane, "kube-system"), Namespace(plane, "late")
    rights = system.kubectl("auth", "can-i", "--list", operator)
    assert not re.search(r"^(jobs|pods|configmaps|secrets|serviceaccounts|sparkapp)", rights, re.MULTILINE)
    binding = ("create", "rolebinding", "own", "--clusterrole=envelope-operator-runs", "--user=anyone", operator)
    with pytest.raises(AssertionError, match="may take no rights"):
        system.kubectl(*binding)
    system.apply(pipeline(STEPS))
    assert "Kubernetes' own namespaces" in system.wait("Stalled")["message"]

    plane.kubectl("create", "namespace", late.name)
    plane.kubectl("delete", "namespace", team.name, "--wait=false")
    late.apply(pipeline(STEPS, launcher="job", spark={"serviceAccount": "envelope-driver"}))
    policy = ("--set=networkPolicy.enabled=true", '--set-json=networkPolicy.metricsFrom=[{"namespaceSelector":{}}]')
    plane.call("helm", "upgrade", "envelope-operator", CHART, "-n", SYSTEM, "--reuse-values", *policy)
    assert late.wait("Succeeded")["run"]["account"] == "envelope-driver"


def test_viewers_and_editors_get_their_rights(team):
    for role in ("view", "edit"):
        team.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}er")
        eventually(lambda role=role: team.kubectl("get", "envelope", f"--as={role}er") is not None)
    team.kubectl("create", "--as=editer", "-f", save(pipeline(STEPS, suspend=True)))
    for user, action in [
        ("viewer", ["delete", "envp", "test"]),
        ("editer", ["patch", "envp", "test", "--subresource=status", "--type=merge", "-p", "{}"]),
    ]:
        with pytest.raises(AssertionError, match="Forbidden"):
            team.kubectl(*action, f"--as={user}")


def test_helm_waits_for_a_scheduled_pipeline_and_fails_on_an_invalid_one(team):
    Path("templates").mkdir()
    Path("Chart.yaml").write_text("{apiVersion: v2, name: pipelines, version: 1.0.0}")
    upgrade = ("helm", "upgrade", "--install", "pipelines", ".", "-n", team.name, "--wait")
    save(
        pipeline(STEPS, schedule="@yearly"),
        target(type="CHECKS", config={"path": "s3://b/dq"}),
        path="templates/all.yaml",
    )
    team.plane.call(*upgrade, "--timeout=60s")
    assert team.status()["phase"] == "Scheduled"
    assert team.plane.get(team.name, "envp/test")["metadata"]["generation"] == 1
    save(pipeline({"a": ONE}, schedule="@yearly"), path="templates/all.yaml")
    with pytest.raises(AssertionError, match="status: Failed"):
        team.plane.call(*upgrade, "--timeout=5s")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (pipeline(STEPS, schedule="0 2 * *"), "spec.schedule"),
        (pipeline(STEPS, concurrencyPolicy="Never"), 'supported values: "Forbid"'),
        (pipeline(STEPS, retries=-1), "spec.retries"),
        (pipeline(STEPS, runTimeout="soon"), "spec.runTimeout"),
        (pipeline(STEPS, suspend="yes"), "must be of type boolean"),
        (pipeline(STEPS, launcher="pod"), "spec.launcher"),
        (pipeline(STEPS, config="steps {}"), "set only one of steps, config and configFrom"),
        (pipeline(STEPS, startingDeadlineSeconds=5), "needs a schedule"),
        (pipeline(STEPS, after=["test"]), "it names itself"),
        (target(type="CHEKS"), "spec.type"),
        (target(type="SYSTEM"), "needs a checkList"),
        (target(type="CHECKS", mailingList=["a@example.com"]), "only a SYSTEM target alerts"),
        (target(type="SYSTEM", checkList=["c"], mailingList=["${ENVELOPE_SMTP_URL}"]), "spec.mailingList"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kubectl_apply_refuses(plane, installation, document, words):
    with pytest.raises(AssertionError, match=words):
        plane.kubectl("apply", "--dry-run=server", "-f", save(document))


@pytest.mark.soak
def test_listed_namespaces_a_late_spark_operator_and_an_uninstall(tmp_path, mailpit_server, webhook_server):
    with ControlPlane(tmp_path) as plane:
        installation = Installation(plane, mailpit_server.url, webhook_server.url, ["ours"], "clusterWide=false")
        ours, theirs = Namespace(plane, "ours"), Namespace(plane, "default")
        installation.start_operator()
        try:
            for team in (theirs, ours):
                team.apply(pipeline(STEPS))
            eventually(lambda: ours.status()["run"]["reason"] == "SparkOperatorMissing")
            plane.install_application_crd()
            [run] = eventually(lambda: ours.names("sparkapplications"))
            failed = json.dumps({"status": {"applicationState": {"state": "FAILED"}, "driverInfo": {}}})
            ours.kubectl("patch", "sparkapplication", run, "--subresource=status", "--type=merge", "-p", failed)
            assert ours.wait("Stalled")["phase"] == "Failed"
        finally:
            installation.kill_operator()
        assert theirs.status() == {"observedGeneration": -1}
        with pytest.raises(AssertionError, match="Forbidden"):
            theirs.kubectl("get", "configmaps", f"--as=system:serviceaccount:{SYSTEM}:envelope-operator")
        plane.kubectl(
            "patch",
            "crd",
            "dqtargets.envelope.dev",
            "--type=merge",
            "--field-manager=helm",
            "-p",
            '{"spec": {"names": {"shortNames": ["old"]}}}',
        )
        plane.call("helm", "upgrade", "envelope-operator", CHART, "-n", SYSTEM, "--reuse-values", "--force-conflicts")
        assert plane.get(SYSTEM, "crd", "dqtargets.envelope.dev")["spec"]["names"]["shortNames"] == ["dqt"]
        plane.call("helm", "uninstall", "envelope-operator", "-n", SYSTEM)
        assert ours.status()["phase"] == "Failed"
