"""`helm upgrade` from the release, whose chart and operator come from this repository's history."""

import json
import subprocess

import pytest

from support.control_plane import ControlPlane
from support.installation import CHART, SYSTEM, Installation, Namespace, day, request
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, check, metric, pipeline, target
from support.processes import eventually
from support.spark_operator_stand_in import SparkOperatorStandIn

pytestmark = pytest.mark.cluster
RELEASE = "0f697bd"
STEPS = {"a": ONE | PRINT}
QUALITY = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [check("c", "EQUAL_TO", "m", 9)]}


def test_what_the_release_wrote_survives_an_upgrade_with_a_run_active(tmp_path, mailpit, webhook_server):
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASE, "charts", "operator", "spark_app"], capture_output=True
    )
    if archive.returncode:
        pytest.skip("the repository's history is not at hand")
    subprocess.run(["tar", "-x"], input=archive.stdout, check=True)
    with ControlPlane(tmp_path) as plane:
        installation = Installation(
            plane, mailpit.url, webhook_server.url, ["ours"], chart=tmp_path / "charts/envelope-operator"
        )
        team = Namespace(plane, "ours")
        plane.install_application_crd()
        installation.start_operator(PYTHONPATH=f"{tmp_path / 'operator'}:{tmp_path / 'spark_app'}")
        try:
            with SparkOperatorStandIn(plane) as kubeflow:
                active = with_the_release(team, kubeflow, mailpit)
                assert "origin" not in team.status("envp/once")
                upgrade = ("helm", "upgrade", "envelope-operator", CHART, "-n", SYSTEM, "--reuse-values")
                plane.call(*upgrade, f"--set=admission.url=https://{installation.webhook_address}")
                installation.reconcile_again()
                driver = "--as=system:serviceaccount:ours:envelope-driver"
                team.kubectl("patch", "configmap", f"{active}-report", "-p", '{"data": {"x": ""}}', driver)
                kubeflow.finish(team.name, active)
                assert team.wait("Succeeded", "envp/active")["ticks"]["succeeded"][0]["to"][:10] == day(0)
                installation.reconcile_again()
                assert (len(team.names("sparkapplications")), len(mailpit.messages())) == (5, 1)
                assert team.phases() == {"Succeeded": 5, "Suspended": 1}

                edit_by_server_side_apply(team)

                kubeflow.held.clear()
                team.apply(request("redo", "nightly", date=day(3), downstream=True))
                assert team.wait("Succeeded", "envr/redo")["progress"] == "2/2"
                plane.call(*upgrade)
                with pytest.raises(AssertionError, match="Forbidden"):
                    team.kubectl("get", "configmaps", driver)
        finally:
            installation.kill_operator()


def apply_on_the_server(team, steps):
    team.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(pipeline(steps, "owned", suspend=True)))
    return team.plane.get(team.name, "envp/owned")["spec"]["steps"]


def edit_by_server_side_apply(team):
    """The release recorded an owner for each key of each step."""
    assert apply_on_the_server(team, STEPS) == STEPS
    team.kubectl("patch", "envp/owned", "--type=merge", "-p", json.dumps({"spec": {"steps": {"by_hand": ONE}}}))
    with pytest.raises(AssertionError, match=r"conflict with .*: \.spec\.steps\n"):
        apply_on_the_server(team, STEPS)


def with_the_release(team, kubeflow, mailpit):
    """Gives the run that is active."""
    kubeflow.instant[team.name] = {"checks": {"c": {"status": "Failure", "message": "no"}}}
    team.apply(
        pipeline(STEPS, "once", quality=QUALITY),
        target(type="SYSTEM", pipelineRef={"name": "once"}, checkList=["c"], mailingList=["a@example.com"]),
        *(pipeline(STEPS, f"after-{name}", after=[name]) for name in ("once", "nightly")),
        *(pipeline(STEPS, name, schedule="@daily") for name in ("nightly", "active")),
    )
    apply_on_the_server(team, STEPS | {"spare": ONE})
    team.turn_back("nightly", days=0)
    eventually(lambda: team.phases()["Succeeded"] == 4 and team.status("dqt/watch")["lastAlert"])
    kubeflow.held.add(team.name)
    team.turn_back("active", days=0)
    eventually(lambda: len(team.names("sparkapplications")) == 5)
    return team.status("envp/active")["run"]["name"]
