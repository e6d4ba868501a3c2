"""Catching up, EnvelopeRuns, cancelling, restores and troubles, against a real API server."""

import json
import random
from collections import Counter

import pytest

from support.choosy_smtp import ChoosySmtp
from support.installation import as_a_job, condition, day, held_until_released, request
from support.invalid import ONE, PRINT
from support.pipelines import manifest, pipeline, rows, sql, target, write
from support.processes import eventually
from support.soak import short_and_long

pytestmark = pytest.mark.cluster
STEPS = {"a": ONE | PRINT}
DATED = {"a": sql("SELECT '${logical_date}' AS day") | PRINT}
FAILURE = {"status": "Failed", "exitCode": 1, "error": "boom"}


def watch(**more):
    return target(
        **{"type": "SYSTEM", "pipelineSelector": {}, "checkList": [], "mailingList": ["a@example.com"]} | more
    )


def appending(folder):
    return {"a": sql("SELECT '${logical_date}' AS day") | write(folder, planner="append")}


def date_of(application):
    arguments = application["spec"]["arguments"]
    return arguments[arguments.index("--date") + 1][:10]


def subjects(mailpit):
    return [mail["Subject"].split("/", 1)[1] for mail in mailpit.messages()]


def test_a_failed_day_holds_that_day_alone_and_the_command_in_its_mail_releases_it(team, kubeflow, mailpit):
    ran, is_broken = [], True

    def report(application):
        ran.append((application["metadata"]["labels"]["envelope.dev/pipeline"], date_of(application)))
        return FAILURE if is_broken and ran[-1] == ("up", day(1)) else {}

    kubeflow.instant[team.name] = report
    team.apply(pipeline(DATED, "up", schedule="@daily"), pipeline(DATED, "down", after=["up"]), watch())
    eventually(lambda: team.status("envp/down")["schedule"])
    team.turn_back("up", days=2)
    eventually(lambda: team.status("envp/down")["finishedRuns"] == 2)
    assert [date for name, date in ran if name == "up"] == [day(2), day(1), day(0)]
    assert [date for name, date in ran if name == "down"] == [day(2), day(0)]
    assert f"{day(1)}T00:00:00Z (Failed)" in team.kubectl("get", "envp", "up")
    assert f"Waiting for up to succeed for {day(1)}" in team.status("envp/down")["message"]

    [mail] = eventually(lambda: [each for each in mailpit.messages() if "the run failed" in each["Subject"]])
    *_, command = [line for line in mail.get_body(["plain"]).get_content().splitlines() if "kubectl" in line]
    is_broken = False
    team.kubectl("create", "-f", "-", stdin=command.split("'")[1])
    eventually(lambda: ran[5:] == [("up", day(1)), ("down", day(1))])
    assert eventually(lambda: "gaps" not in team.status("envp/up"))


@pytest.mark.timeout(2400)
@short_and_long("days", 2, 30)
def test_a_backfill_through_a_chain_publishes_each_date_once_while_the_operator_is_killed(
    team, installation, tmp_path, days
):
    chain = {"a": {"schedule": "@daily"}, "b": {"after": ["a"]}, "c": {"after": ["b"]}}
    installation.kill_operator()
    team.apply(*(pipeline(appending(name), name, **policy, **as_a_job(tmp_path)) for name, policy in chain.items()))
    team.apply(request("redo", "a", downstream=True, parallelism=2, **{"from": day(days), "to": day(1)}))
    chance, kills = random.Random(days), 0
    with installation.mortal_operator() as is_killed_at:
        while "finishedAt" not in (status := team.status("envr/redo")):
            kills += is_killed_at(chance.randrange(60))
    assert (status["phase"], status["progress"], kills >= days) == ("Succeeded", f"{3 * days}/{3 * days}", True)
    assert [sorted(rows(name)) for name in chain] == [[(day(ago),) for ago in range(days, 0, -1)]] * 3
    assert [team.status(f"envp/{name}")["finishedRuns"] for name in chain] == [days] * 3


def test_a_recreated_pipeline_publishes_no_tick_again_and_a_request_does(team, tmp_path):
    steps = {"a": sql("SELECT '${logical_date} ${region}' AS day") | write(planner="append")}
    document = pipeline(steps, schedule="@daily", parameters={"region": "all"}, **as_a_job(tmp_path))
    for _ in range(2):
        team.kubectl("delete", "envp", "--all")
        team.apply(document)
        team.turn_back(days=0)
        status = team.wait("Succeeded")
    assert (status["alreadyPublished"], len(rows())) == (["a"], 1)
    team.apply(request("again", date=day(0), parameters={"region": "north"}, ttlSecondsAfterFinished=0))
    eventually(lambda: not team.names("envr"))
    assert (sorted(rows()), team.status()["finishedRuns"]) == ([(f"{day(0)} all",), (f"{day(0)} north",)], 2)


def test_a_restore_and_a_pod_label_start_nothing_and_repeat_no_mail(team, installation, kubeflow, mailpit):
    kubeflow.instant[team.name] = lambda application: FAILURE if "bad" in application["metadata"]["name"] else {}
    others = [pipeline(STEPS, "next", after=["once"]), pipeline(STEPS, "nightly", schedule="@daily")]
    team.apply(pipeline(STEPS, "once"), pipeline(STEPS, "bad"), pipeline({"a": ONE}, "typo"), *others, watch())
    team.wait("Ready", "envp/nightly")
    team.run_now("old", "nightly")
    team.apply(request("redo", "nightly", date=day(5)))
    team.wait("Succeeded", "envr/redo")
    team.wait("Succeeded", "envp/next")
    eventually(lambda: len(mailpit.messages()) == 2 and team.status("envp/nightly")["finishedRuns"] == 2)
    installation.reconcile_again()

    team.restore()
    team.apply(pipeline(STEPS, "once", spark={"driver": {"template": {"metadata": {"labels": {"team": "a"}}}}}))
    assert team.wait("Succeeded", "envr/redo")["progress"] == "1/1"
    installation.reconcile_again()
    assert team.phases() == {"Succeeded": 3, "Failed": 1, "Invalid": 1}
    assert (len(kubeflow.names_in[team.name]), len(mailpit.messages())) == (5, 2)


def test_an_editor_cancels_a_run_or_a_request_and_that_is_no_failure(team, kubeflow, mailpit):
    kubeflow.held.add(team.name)
    team.kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--user=editor")
    team.apply(pipeline(STEPS, retries=3), watch(), request("redo", **{"from": day(3), "to": day(1)}))
    [run] = eventually(lambda: team.names("sparkapplications"))
    eventually(lambda: team.kubectl("annotate", "envp", "test", f"envelope.dev/cancel={run}", "--as=editor"))
    eventually(lambda: team.status("envr/redo")["dates"][0]["phase"] == "Running")
    with pytest.raises(AssertionError, match="cannot be edited"):
        team.apply(request("redo", **{"from": day(3), "to": day(1), "parameters": {"a": 1}}))
    team.kubectl("annotate", "envr", "redo", "envelope.dev/cancel=yes", "--as=editor")
    status = team.wait("Finished", "envr/redo")
    assert (status["phase"], {date["phase"] for date in status["dates"]}) == ("Cancelled", {"Cancelled"})
    eventually(lambda: team.status("dqt/watch")["pipelines"][0]["runsSeen"] == 2)
    assert (team.status()["run"]["attempt"], team.names("sparkapplications"), mailpit.messages()) == (1, [], [])


@pytest.mark.soak
def test_the_list_hears_of_a_deleted_config_map(team, instantly, mailpit):
    file = {"a.conf": json.dumps({"steps": STEPS})}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": file}
    team.apply(
        config_map, watch(), manifest("EnvelopePipeline", "test", {"configFrom": {"name": "files", "key": "a.conf"}})
    )
    team.wait("Succeeded")
    team.kubectl("delete", "configmap", "files")
    assert team.wait("Stalled")["message"] == "configFrom.name: there is no ConfigMap 'files'"
    assert eventually(lambda: subjects(mailpit)) == ["test: the pipeline is invalid, and does not run"]


def test_the_list_hears_once_of_each_trouble_and_once_of_its_end(team, kubeflow, installation, mailpit):
    kubeflow.held.add(team.name)
    team.apply(watch(), pipeline({"a": ONE}, "typo", schedule="@yearly"), pipeline(STEPS, "lost", after=["absent"]))
    team.apply(
        pipeline(DATED, "hung", schedule="@daily", overdueAfter="1s"), pipeline(STEPS, "late", schedule="@daily")
    )
    team.turn_back("hung", days=0)
    team.turn_back("late", days=3)
    began = {
        "typo: the pipeline is invalid, and does not run",
        "lost: it waits for something that does not exist",
        "hung: it is overdue",
        "late: it missed a tick",
    }
    eventually(lambda: set(subjects(mailpit)) == began)
    assert [condition(team.status(f"envp/{name}"), "Ready")["status"] for name in ("lost", "hung")] == ["False"] * 2
    installation.reconcile_again()
    kubeflow.instant[team.name] = {}
    kubeflow.held.remove(team.name)
    team.apply(pipeline(STEPS, "typo", schedule="@yearly"), pipeline(STEPS, "absent", suspend=True))
    eventually(lambda: len(subjects(mailpit)) >= 8)
    assert Counter(subject.partition(":")[0] for subject in subjects(mailpit)) == dict.fromkeys(
        ["typo", "lost", "hung", "late"], 2
    )


@pytest.mark.soak
def test_each_channel_and_recipient_goes_at_its_own_pace(team, installation, kubeflow, webhook):
    kubeflow.instant[team.name] = FAILURE
    addresses = ["a@example.com", "b@example.com"]

    def fail_again(number):
        team.run_now(number)
        eventually(lambda: team.status("dqt/watch")["pipelines"][0]["runsSeen"] == number)

    with ChoosySmtp() as smtp:
        installation.kill_operator()
        installation.start_operator(ENVELOPE_SMTP_URL=smtp.url)
        try:
            smtp.answers["DATA"], webhook.status = "554 never", 410
            team.apply(
                pipeline(STEPS), watch(mailingList=addresses, webhook={"name": "team-chat"}, repeatInterval="0s")
            )
            assert eventually(lambda: team.status("dqt/watch")["lastAlert"])["refused"] == [*addresses, "webhook"]
            smtp.answers, webhook.status, webhook.retry_after = {"b@example.com": "451 later"}, 429, "4"
            fail_again(2)
            webhook.status = 200
            fail_again(3)
            assert [len(smtp.subjects_for(address)) for address in addresses] == [2, 0]
            smtp.answers = {}
            team.wait("Ready", "dqt/watch")
        finally:
            installation.kill_operator()
    assert ([len(smtp.subjects_for(address)) for address in addresses], len(webhook.received)) == ([2, 2], 2)
    assert webhook.calls[2] - webhook.calls[1] >= 4


@pytest.mark.soak
def test_a_run_that_times_out_leaves_the_end_of_its_log(team, mailpit, tmp_path):
    team.apply(watch(), pipeline({"a": held_until_released(tmp_path)[0] | write()}, **as_a_job(tmp_path)))
    eventually(lambda: "ExecutionModeDetermined" in team.reasons())
    team.kubectl("patch", "envp", "test", "--type=merge", "-p", json.dumps({"spec": {"runTimeout": "1s"}}))
    failure = team.wait("Stalled")["failure"]
    text = eventually(mailpit.messages)[0].get_body(["plain"]).get_content()
    assert ("PIPELINE_STARTED" in failure["logTail"], failure["logicalTime"][:10]) == (True, day(0))
    assert all(fact in text for fact in ("PIPELINE_STARTED", f"for {day(0)}", *failure["commands"].values()))
    # Frees the driver, which waits for its query.
    (tmp_path / "query.sql").open("r+b", buffering=0).close()


@pytest.mark.soak
def test_old_runs_make_room_under_a_quota(team, instantly):
    team.kubectl("create", "quota", "few", "--hard=configmaps=6")
    eventually(lambda: team.plane.get(team.name, "quota", "few")["status"]["used"])
    team.apply(pipeline(STEPS))
    for number in range(1, 6):
        eventually(lambda number=number: team.status().get("finishedRuns") == number)
        team.run_now(number)
    eventually(lambda: team.status()["finishedRuns"] == 6)
    assert team.status()["phase"] == "Succeeded"
