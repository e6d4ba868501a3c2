"""From `kubectl apply` to output files, Events, status and mail."""

import csv
import io
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml

from support.installation import as_a_job, condition, held_until_released, on_a_volume
from support.pipelines import ROOT, check, command, manifest, metric, pipeline, read, rows, sql, target, write
from support.processes import eventually

pytestmark = pytest.mark.cluster

LIFECYCLE = [
    "PipelineStarted",
    "StepsExtracted",
    "ExecutionModeDetermined",
    "DataStepWrittenToOutput",
    "PipelineFinished",
]
FAILING = {"metrics": [metric("rows", "ROW_COUNT", "a")], "checks": [check("many", "GREATER_THAN", "rows", 5)]}
ALERTS = target(type="SYSTEM", checkList=["many"], mailingList=["team@example.com"])


def test_the_example_runs_from_apply_to_mail(team, mailpit, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    orders, alerts = yaml.safe_load_all((ROOT / "examples/orders/pipeline.yaml").read_text())
    orders["spec"]["spark"] = on_a_volume(tmp_path)
    orders["metadata"]["labels"]["app.kubernetes.io/instance"] = "tracked-by-argo"
    team.apply(orders, alerts)

    status = team.wait("Succeeded", "envp/orders")
    run = status["run"]["name"]
    assert rows("out/revenue")[0] == ("north", 21, 2471.0)
    assert (status["phase"], status["observedGeneration"], status["progress"]) == ("Succeeded", 1, "2/2")
    assert (status["run"]["runtime"], status["checksPassed"], status["published"]) == ("native", "2/3", ["revenue"])
    assert status["checks"][0] == {
        "id": "everyone_has_email",
        "status": "Failure",
        "message": "missing_emails is 2, not equal to 0",
    }
    holding = {each["type"]: each["status"] for each in status["conditions"]}
    assert holding == {
        "Ready": "True",
        "Reconciling": "False",
        "Stalled": "False",
        "Succeeded": "True",
        "ChecksPassed": "False",
    }
    assert team.reasons() == ["RunCreated", *LIFECYCLE, "CheckFailed"]
    described = team.kubectl("describe", "envp", "orders")
    assert "Step 'revenue' wrote 4 row(s) to out/revenue" in described
    assert team.kubectl("get", "envp", "--no-headers").split()[:5] == ["orders", "Succeeded", "2/2", "2/3", "native"]
    assert "tracked-by-argo" not in str(team.plane.get(team.name, "sparkapplication", run)["metadata"])

    [mail] = eventually(mailpit.messages)
    assert mail["To"] == "sales-data@example.com"
    assert f"{team.name}/orders: 1 of 3 checks failed: everyone_has_email" in mail["Subject"]
    [attachment] = mail.iter_attachments()
    written = Path(f"out/quality/orders/sales-alerts-{run}.csv").read_text()
    assert list(csv.reader(io.StringIO(attachment.get_content()))) == list(csv.reader(io.StringIO(written)))

    watch = eventually(lambda: (found := team.status("dqt/sales-alerts")).get("lastAlert") and found)
    assert [binding["name"] for binding in watch["pipelines"]] == ["orders"]
    assert watch["lastResult"] | {"time": ""} == {
        "pipeline": "orders",
        "run": run,
        "status": "Failure",
        "failedChecks": ["everyone_has_email"],
        "time": "",
    }
    assert (watch["lastAlert"]["run"], watch["lastAlert"]["recipients"]) == (run, ["sales-data@example.com"])

    team.kubectl("delete", "envp", "orders")
    eventually(lambda: not team.names("sparkapplications") and not team.names("configmaps"))
    assert len(rows("out/revenue")) == 4


@pytest.mark.parametrize("back", ["during the run", "after the run"])
@pytest.mark.soak
def test_an_operator_restart_loses_and_repeats_nothing(team, installation, kubeflow, mailpit, tmp_path, back):
    step, release = held_until_released(tmp_path)
    team.apply(pipeline({"a": step | write(planner="append")}, quality=FAILING, spark=on_a_volume(tmp_path)), ALERTS)
    eventually(lambda: "ExecutionModeDetermined" in team.kubectl("describe", "envp", "test"))
    running = eventually(lambda: (found := team.status()).get("progress") == "0/1" and found)
    assert (running["phase"], condition(running, "Reconciling")["status"]) == ("Running", "True")

    installation.kill_operator()
    if back == "during the run":
        installation.start_operator()
    release("SELECT 1 AS n")
    if back == "after the run":
        kubeflow.drivers[running["run"]["name"]].wait()
        installation.start_operator()
    run = team.wait("Succeeded")["run"]["name"]
    eventually(lambda: team.reasons("DQTarget") == ["AlertSent"])

    team.kubectl("label", "envelope", "--all", "touched=yes")
    installation.reconcile_again()
    assert (team.names("sparkapplications"), kubeflow.submissions[run], rows()) == ([run], 1, [(1,)])
    assert Counter(team.reasons()) == Counter(["RunCreated", *LIFECYCLE, "CheckFailed"])
    assert [mail["To"] for mail in mailpit.messages()] == ["team@example.com"]


def test_a_failure_shows_its_step_and_cause_but_no_secret(team, kubeflow, tmp_path):
    team.kubectl("create", "secret", "generic", "db", "--from-literal=token=hunter2-classified")
    env = [{"name": "WHO", "valueFrom": {"secretKeyRef": {"name": "db", "key": "token"}}}]
    steps = {"bad": sql("SELECT CAST('${WHO}' AS INT) AS n") | write()}
    team.apply(pipeline(steps, application={"runtime": "spark"}, spark=on_a_volume(tmp_path, env=env)))

    status = team.wait("Stalled")
    assert (status["phase"], status["failure"]["step"], status["failure"]["exitCode"]) == ("Failed", "bad", 1)
    assert "The value '${WHO}' of the type \"STRING\" cannot be cast" in status["failure"]["cause"]
    assert [event["reason"] for event in team.events() if event["type"] == "Warning"] == ["PipelineExceptionOccurred"]
    assert kubeflow.drivers[status["run"]["name"]].wait() == 1
    shown = team.kubectl("get", "envelope,events,configmaps,sparkapplications", "-o", "yaml")
    assert "hunter2" not in shown + (team.plane.folder / f"{status['run']['name']}.log").read_text()


def test_a_blocking_check_publishes_nothing_and_still_alerts(team, mailpit, tmp_path):
    quality = FAILING | {"checks": [check("many", "GREATER_THAN", "rows", 5, blocking=True)]}
    team.apply(ALERTS, pipeline({"a": sql("SELECT 1 AS n") | write()}, quality=quality, **as_a_job(tmp_path)))
    status = team.wait("Stalled")
    assert (status["phase"], status["failure"]["exitCode"]) == ("Blocked", 3)
    assert not Path("out").exists()
    assert "No output was published." in eventually(mailpit.messages)[0].get_body(["plain"]).get_content()


@pytest.mark.soak
def test_an_edit_during_a_run_waits_for_it_and_then_runs(team, installation, tmp_path):
    step, release = held_until_released(tmp_path)
    team.apply(pipeline({"a": step | write(planner="append")}, **as_a_job(tmp_path)))
    eventually(lambda: team.status()["phase"] == "Running")
    team.apply(pipeline({"a": sql("SELECT 2 AS n") | write(planner="append")}, **as_a_job(tmp_path)))
    eventually(lambda: team.status()["observedGeneration"] == 2)
    assert len(team.names("jobs")) == 1
    release("SELECT 1 AS n")
    assert team.wait("Succeeded")["run"]["sequence"] == 2
    assert sorted(rows()) == [(1,), (2,)]

    team.kubectl("delete", "jobs", "--all")
    installation.reconcile_again()
    assert (team.names("jobs"), team.status()["phase"]) == ([], "Succeeded")


@pytest.mark.soak
def test_a_killed_driver_fails_the_run(team, kubeflow, tmp_path):
    team.apply(pipeline({"a": held_until_released(tmp_path)[0] | write()}, spark=on_a_volume(tmp_path)))
    eventually(lambda: "PipelineStarted" in team.reasons())
    kubeflow.kill_driver(team.status()["run"]["name"])
    assert "ExitCode: 137" in team.wait("Stalled")["failure"]["cause"]


def test_what_only_the_driver_can_validate_stalls_too(team, tmp_path):
    team.apply(pipeline({"a": read("${ENVELOPE_SMTP_URL}.csv") | write()}, **as_a_job(tmp_path)))
    status = team.wait("Stalled")
    assert (status["phase"], status["failure"]["exitCode"]) == ("Invalid", 2)
    assert status["message"].startswith("steps.a.input.path: ${ENVELOPE_SMTP_URL} has no value")


@pytest.mark.soak
def test_an_envelope_file_runs_from_a_config_map_with_its_include(team, tmp_path):
    (tmp_path / "number.conf").write_text("n = 7")
    text = """include "number.conf"
    steps.a { deriver { type = sql, query.literal = "SELECT "${n}" AS n" }
              planner.type = overwrite, output { type = filesystem, format = parquet, path = ${where} } }"""
    spec = {"configFrom": {"name": "files", "key": "a.conf"}} | as_a_job(tmp_path)
    team.apply(manifest("EnvelopePipeline", "test", spec))
    assert team.wait("Stalled")["message"] == "configFrom.name: there is no ConfigMap 'files'"

    def provide(where):
        data = {"a.conf": f'where = "{where}"\n{text}'}
        team.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": data})

    provide("/var/empty/out")
    eventually(lambda: "would vanish with the pod" in team.status()["failure"]["cause"])
    provide("out")
    assert (team.wait("Succeeded")["run"]["sequence"], rows()) == (2, [(7,)])


def test_the_bundled_bookshop_runs_as_it_is(team, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    bundle = command("bundle", "examples/bookshop", "-p", f"volume={tmp_path}").stdout
    team.apply(*yaml.safe_load_all(bundle))
    status = team.wait("Succeeded", "envp/bookshop")
    assert (status["run"]["runtime"], len(status["checks"]), len(rows("out/bookshop/genre_revenue"))) == (
        "native",
        20,
        4,
    )
