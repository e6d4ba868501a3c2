"""Alerts that the operator sends."""

from pathlib import Path

import pytest

from support.installation import as_a_job, held_until_released, on_a_volume
from support.invalid import ONE, PRINT
from support.mailpit import Mailpit
from support.pipelines import check, manifest, metric, pipeline, read, sql, target
from support.processes import eventually

pytestmark = pytest.mark.cluster

QUALITY = {"metrics": [metric("m", "MAX_NUMBER", "a", "total")], "checks": [check("low", "LESS_THAN", "m", 2)]}


def watch(**more):
    return target(**{"type": "SYSTEM", "checkList": ["low"], "mailingList": ["team@example.com"]} | more)


def run_with(team, value):
    team.apply(pipeline({"a": sql(f"SELECT {value} AS total")}, quality=QUALITY, launcher="job"))
    return team.wait("Succeeded")["run"]["name"]


@pytest.mark.soak
def test_alerts_wait_out_an_smtp_outage_and_a_restart_and_then_go_out_in_order(team, installation, webhook, tmp_path):
    late = Mailpit(tmp_path)
    installation.kill_operator()
    installation.start_operator(ENVELOPE_SMTP_URL=late.url)
    try:
        first = run_with(team, 5)
        team.apply(watch(webhook={"name": "team-chat"}))
        pending = team.wait("Reconciling", "dqt/watch")["pipelines"][0]["pendingAlert"]
        assert (pending["run"], "did not take the mail" in pending["error"]) == (first, True)
        run_with(team, 6)
        run_with(team, 1)
        installation.kill_operator()
        with late:
            installation.start_operator(ENVELOPE_SMTP_URL=late.url)
            status = team.wait("Ready", "dqt/watch")
            mails = late.messages()
    finally:
        installation.kill_operator()
    assert (status["lastAlert"]["reason"], status["lastResult"]["status"]) == ("recovered", "Success")
    assert [mail["Subject"].split(": ", 1)[1] for mail in mails] == [
        "1 of 1 checks failed: low",
        "recovered; all 1 checks passed",
    ]
    # The webhook had the first alert before the outage ended, once, under the id that the late mail kept.
    assert [f"<{body['id']}@envelope.dev>" for body in webhook.received] == [mail["Message-ID"] for mail in mails]
    assert "s3cret" not in team.kubectl("get", "dqt,events", "-o", "yaml")


@pytest.mark.soak
def test_a_target_that_watches_only_runs_shows_their_recovery(team):
    team.apply(watch(checkList=[]))
    for step, result in ((read("absent.csv"), "Failure"), (ONE, "Success")):
        team.apply(pipeline({"a": step | PRINT}, launcher="job"))
        eventually(lambda result=result: team.status("dqt/watch")["lastResult"]["status"] == result)


def test_a_killed_driver_alerts_but_only_to_allowed_domains(team, kubeflow, mailpit, tmp_path):
    step, _ = held_until_released(tmp_path)
    recipients = ["team@example.com", "spy@outside.example.com"]
    team.apply(watch(mailingList=recipients), pipeline({"a": step}, quality=QUALITY, spark=on_a_volume(tmp_path)))
    assert "spy@outside.example.com gets no mail" in team.wait("Stalled", "dqt/watch")["message"]
    eventually(lambda: "PipelineStarted" in team.reasons())
    kubeflow.kill_driver(team.status()["run"]["name"])
    [mail] = eventually(mailpit.messages)
    assert (mail["To"], mail["Subject"].endswith("the run failed")) == ("team@example.com", True)
    assert "ExitCode: 137" in mail.get_body(["plain"]).get_content()


FILE = """
Sources: [{ id = a, type = HDFS, path = in.csv, fileType = csv, header = true }]
Metrics: [{ id: m, name: MAX_NUMBER, config: { file: a, columns: [n] } }]
Checks: [{ id: low, type: snapshot, subtype: LESS_THAN, config: { metrics: [m], params.threshold: 2 } }]
Targets: [{ type: SYSTEM, id: Watch, checkList: [low], mailingList: ["team@example.com"], config.path: dq }]
"""


@pytest.mark.soak
def test_a_dataquality_file_alerts_through_the_operator_or_is_refused(team, mailpit, tmp_path):
    Path("in.csv").write_text("n,m\n5,x\n")
    Path("whole.conf").write_text(FILE)

    def apply(config):
        team.apply(manifest("EnvelopePipeline", "test", {"config": config} | as_a_job(tmp_path)))

    apply(FILE)
    run = team.wait("Succeeded")["run"]["name"]
    [mail] = eventually(mailpit.messages)
    assert f"dq/Watch-{run}.csv" in mail.get_body(["plain"]).get_content()
    assert len(list(Path("dq").iterdir())) == len(team.names("dqt")) == 1

    apply(FILE.replace("team@", "others@"))
    eventually(lambda: team.plane.get(team.name, "dqt")["items"][0]["spec"]["mailingList"] == ["others@example.com"])
    apply('include "whole.conf"')
    assert "cannot read a mailing list that depends on an include" in team.wait("Stalled")["message"]
    assert team.names("dqt") == []
