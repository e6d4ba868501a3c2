"""What the API server and the operator accept, and what they say of the rest."""

import re

import pytest
import yaml

from support.control_plane import REAL_APPLICATION_CRD
from support.installation import SYSTEM, Namespace, condition, on_a_volume, request
from support.invalid import INVALID, ONE, PRINT
from support.pipelines import check, manifest, metric, pipeline, save, target, write
from support.processes import envelope, eventually

pytestmark = pytest.mark.cluster


def test_invalid_pipelines_stall_with_the_local_message_and_recover(team, instantly):
    names = {case: case.replace(" ", "-") for case in INVALID}
    team.apply(*(manifest("EnvelopePipeline", names[case], spec) for case, (spec, _) in INVALID.items()))
    for case, (_, message) in INVALID.items():
        status = team.wait("Stalled", f"envp/{names[case]}")
        assert (status["phase"], condition(status, "Stalled")["message"]) == ("Invalid", message)
    assert team.names("sparkapplications") == []
    assert team.reasons() == ["InvalidSpec"] * len(INVALID)

    team.apply(pipeline({"a": ONE | PRINT}, name="cycle"))
    assert condition(team.wait("Succeeded", "envp/cycle"), "Stalled")["status"] == "False"


def test_the_webhook_refuses_with_the_local_message_and_blocks_nothing_while_it_is_down(team, installation):
    team.apply(pipeline({"a": ONE}, "passed"))
    installation.kill_operator()
    installation.start_with_webhook()
    try:
        wrong = [(manifest("EnvelopePipeline", "test", spec), message) for spec, message in INVALID.values()]
        wrong.append((request("r", date="2026-02-30"), "date: '2026-02-30' is no date"))
        wrong.append((request("r", date="2026-02-01", parameters={"a": "$(TOKEN)"}), "parameters.a: a run's value"))
        for number, (document, message) in enumerate(wrong):
            with pytest.raises(AssertionError, match=re.escape(message.splitlines()[0])):
                team.kubectl("apply", *["--dry-run=server"] * (number % 2), "-f", save(document))
        team.apply(pipeline({"a": ONE | PRINT}, suspend=True))
        team.kubectl("annotate", "envp", "passed", "envelope.dev/cancel=all")
    finally:
        installation.kill_operator()
    team.apply(pipeline({"a": ONE}, "later"))
    assert team.names("envelope") == ["later", "passed", "test"]


def test_an_output_that_would_vanish_is_refused(team):
    team.apply(pipeline({"a": ONE | write("/tmp/out")}))
    assert team.wait("Stalled")["message"].startswith("steps.a.output.path: /tmp/out would vanish with the pod")


def test_the_operators_own_namespace_is_refused(plane, installation):
    system = Namespace(plane, SYSTEM)
    system.apply(pipeline({"a": ONE | PRINT}))
    assert "operator's own namespace" in system.wait("Stalled")["message"]


def test_a_target_says_what_is_wrong_with_it(team, kubeflow):
    kubeflow.held.add(team.name)
    quality = {"metrics": [metric("rows", "ROW_COUNT", "a")], "checks": [check("enough", "GREATER_THAN", "rows", 0)]}
    team.apply(target(type="SYSTEM", checkList=["enugh"], mailingList=["a@example.com"]))
    assert team.wait("Ready", "dqt/watch")["message"] == "No pipeline matches yet"
    team.apply(pipeline({"a": ONE}, quality=quality))
    expected = "checkList: no bound pipeline has the check 'enugh'; did you mean 'enough'?"
    assert team.wait("Stalled", "dqt/watch")["message"] == expected
    team.apply(target(type="SYSTEM", checkList=["enough"], mailingList=["a@example.com"], repeatInterval="${X}"))
    assert team.wait("Stalled", "dqt/watch")["message"].startswith("only 'id' and 'config' may use parameters")
    team.apply(target(type="SYSTEM", checkList=["enough"], mailingList=["a@example.com"]))
    assert team.wait("Ready", "dqt/watch")["pipelineCount"] == 1
    eventually(lambda: team.status()["targets"] == ["watch"])
    assert len(team.names("sparkapplications")) == 1


def test_a_new_pipeline_is_not_ready_before_the_operator_has_seen_it(team, installation):
    installation.kill_operator()
    team.apply(pipeline({"a": ONE}))
    assert team.status() == {"observedGeneration": -1}


def test_a_refused_submission_shows_and_is_tried_again(team, kubeflow):
    kubeflow.held.add(team.name)
    team.kubectl("create", "quota", "none", "--hard=count/sparkapplications.sparkoperator.k8s.io=0")
    exhausted = '{"status": {"hard": {"%s": "0"}, "used": {"%s": "0"}}}'.replace(
        "%s", "count/sparkapplications.sparkoperator.k8s.io"
    )
    team.kubectl("patch", "quota", "none", "--subresource=status", "-p", exhausted)
    team.apply(pipeline({"a": ONE | PRINT}))
    eventually(lambda: "exceeded quota" in team.status()["message"])
    team.apply(pipeline({"edited": ONE | PRINT}))
    eventually(lambda: team.status()["observedGeneration"] == 2)
    team.kubectl("delete", "quota", "none")
    [run] = eventually(lambda: team.names("sparkapplications"))
    assert "edited" in team.plane.get(team.name, "configmap", run)["data"]["pipeline.yaml"]


def test_an_idle_operator_writes_nothing(team, installation, kubeflow):
    kubeflow.held.add(team.name)
    team.apply(pipeline({"a": ONE | PRINT}), target(type="SYSTEM", checkList=["x"], mailingList=["a@example.com"]))
    team.wait("Stalled", "dqt/watch")
    eventually(lambda: team.status()["targets"])
    before = team.kubectl("get", "envelope,configmaps,events", "-o", "yaml")
    installation.reconcile_again()
    assert team.kubectl("get", "envelope,configmaps,events", "-o", "yaml") == before


def test_kubectl_explains_the_fields(plane, installation):
    assert "gets mail" in eventually(lambda: plane.kubectl("explain", "dqtarget.spec.mailingList"))


@pytest.mark.skipif(not REAL_APPLICATION_CRD.exists(), reason="Kubeflow's CRD is not at hand")
@pytest.mark.parametrize("application", [{}, {"executor.instances": 2, "executor.initial.instances": 1}])
def test_rendered_objects_pass_a_strict_dry_run_against_kubeflows_crd(plane, installation, application):
    spark = on_a_volume(
        "/data",
        env=[{"name": "A", "value": "1"}],
        imagePullPolicy="Never",
        imagePullSecrets=["registry"],
        driver={"cores": 2, "memory": "2g", "template": {"spec": {"nodeSelector": {"pool": "data"}}}},
    )
    application = application | {"executor.memory": "4G", "spark.conf.spark.driver.maxResultSize": "2g"}
    rendered = envelope(
        "render",
        save(pipeline({"a": ONE | write()}, application=application, spark=spark)),
        program="envelope-operator",
    )
    created = plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=rendered.stdout)
    assert created.count("(server dry run)") == 6

    # The API server does not look inside a template, so each is also tried as the pod that it becomes.
    spec = list(yaml.safe_load_all(rendered.stdout))[-1]["spec"]
    for template in (spec[role]["template"] for role in ("driver", "executor") if spec[role]):
        template["spec"]["containers"][0]["image"] = spec["image"]
        pod = yaml.safe_dump(
            template | {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "trial"}}
        )
        eventually(
            lambda pod=pod: plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=pod), 10
        )
