"""A killed operator, a restarted API server, failover, and hostile users."""

import json
import random
import signal

import psutil
import pytest

from support.installation import SYSTEM
from support.invalid import ONE, PRINT
from support.pipelines import check, manifest, metric, pipeline, sql, target
from support.processes import eventually, kill
from support.soak import short_and_long

pytestmark = pytest.mark.cluster
STEPS = {"a": ONE | PRINT}
QUALITY = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [check("c", "EQUAL_TO", "m", 9)]}
MEDIUM = "".join(
    f"steps.s{n} {{ deriver {{ type = sql, query.literal = x }}, print.data.enabled = on }}\n" for n in range(100)
)


def validators(installation):
    children = psutil.Process(installation.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


@pytest.mark.timeout(600)
@short_and_long("deaths", 4, 100)
def test_kills_and_a_restart_of_the_api_server_lose_and_double_nothing(team, installation, kubeflow, mailpit, deaths):
    rng, names = random.Random(6), [f"p{number}" for number in range(5)]
    kubeflow.instant[team.name] = {"checks": {"c": {"status": "Failure", "message": "no"}}}
    installation.kill_operator()
    team.apply(
        target(
            type="SYSTEM", pipelineSelector={}, checkList=["c"], mailingList=["team@example.com"], repeatInterval="0s"
        ),
        *(pipeline(STEPS, name, quality=QUALITY, successfulRunsHistoryLimit=1) for name in names),
    )
    asked, kills = dict.fromkeys(names, 1), 0
    with installation.mortal_operator() as is_killed_at:
        while kills < deaths or sum(asked.values()) <= 5 + deaths // 5:
            kills += is_killed_at(rng.randrange(24))
            for resource in team.plane.get(team.name, "envp")["items"]:
                name, status = resource["metadata"]["name"], resource["status"]
                if status.get("run", {}).get("sequence") == asked[name] and rng.random() < 0.3:
                    asked[name] += 1
                    team.run_now(asked[name], name)

    installation.start_operator()
    eventually(lambda: all(team.status(f"envp/{name}")["run"]["sequence"] == asked[name] for name in names))
    for name in names:
        asked[name] += 1
        team.run_now(asked[name], name)
    team.plane.restart_api_server()
    eventually(lambda: {name: team.status(f"envp/{name}")["finishedRuns"] for name in names} == asked, 90)
    eventually(lambda: {each["name"]: each["runsSeen"] for each in team.status("dqt/watch")["pipelines"]} == asked)

    submitted = {run: kubeflow.submissions[run] for run in kubeflow.names_in[team.name]}
    assert (len(submitted), set(submitted.values())) == (sum(asked.values()), {1})
    # A kill between a mail and its record sends it again, under the same id.
    assert len({mail["Message-ID"] for mail in mailpit.messages()}) == len(submitted)
    assert installation.process.poll() is None


@pytest.mark.parametrize("ending", [pytest.param(signal.SIGKILL, marks=pytest.mark.soak), signal.SIGTERM])
def test_the_second_replica_acts_only_once_the_first_is_gone(team, installation, instantly, ending):
    leader = installation.process
    eventually(lambda: installation.metrics()["envelope_leader"] == 1)
    installation.start_operator(POD_NAME="second")
    try:
        team.apply(pipeline(STEPS))
        team.wait("Succeeded")
        assert (installation.metrics()["envelope_leader"], "envelope_runs_total" in installation.metrics()) == (
            0,
            False,
        )
        leader.send_signal(ending)
        leader.wait()
        team.run_now("again")
        eventually(lambda: team.status()["finishedRuns"] == 2)
        assert team.plane.get(SYSTEM, "lease", "envelope-operator")["spec"]["holderIdentity"] == "second"
        metrics = installation.metrics(pipeline_namespace=team.name)
        assert (metrics["envelope_runs_total"], metrics["envelope_pipeline_phase"]) == (1, 1)
    finally:
        kill(leader)
        installation.process.terminate()
        installation.process.wait()


@pytest.mark.soak
def test_deleting_a_namespace_needs_no_operator(team, installation, kubeflow):
    kubeflow.held.add(team.name)
    kubeflow.pods.held.add(team.name)
    team.apply(
        pipeline(STEPS), pipeline(STEPS, "job", launcher="job"), target(type="CHECKS", config={"path": "s3://b/dq"})
    )
    eventually(lambda: len(team.names("sparkapplications,jobs")) == 2)
    installation.kill_operator()
    team.kubectl("delete", "envp", "test", "--timeout=30s")
    team.plane.kubectl("delete", "namespace", team.name, "--timeout=90s")
    assert team.name not in team.names("namespaces")


def test_hostile_manifests_get_nothing_and_hold_up_no_one(team, installation, kubeflow, instantly, tmp_path):
    (private := tmp_path / "private.conf").write_text("steps.classified.typo = 1")
    doubling = "a0 = [1, 1]\n" + "".join(f"a{n + 1} = [${{a{n}}}, ${{a{n}}}]\n" for n in range(40))
    slow = "".join(f"steps.s{n}.deriver {{ type = sql, query.literal = x }}\n" for n in range(9000))
    loop = {
        "type": "loop",
        "mode": "parallel",
        "source": "range",
        "range.start": 1,
        "range.end": 10**12,
        "parameter": "p",
    }
    hostile = {
        "environment": {
            "steps": {"a": sql("SELECT '${ENVELOPE_SMTP_URL}' AS n") | PRINT},
            "spark": {"env": [{"name": "X", "value": "${ENVELOPE_SMTP_URL}"}]},
        },
        "include": {"config": f'include "{installation.log}"\ninclude file("{private}")'},
        "bomb": {"config": doubling + "steps = ${a40}"},
        "loop": {"steps": {"l": loop, "a": sql("SELECT 1", "l") | PRINT}},
        "account": {"steps": STEPS, "spark": {"serviceAccount": "default"}},
        "token": {
            "steps": STEPS,
            "application": {"spark.conf.spark.kubernetes.authenticate.driver.oauthTokenFile": "/token"},
        },
        **{f"slow-{n}": {"config": slow} for n in range(8)},
    }
    team.kubectl(
        "create",
        "-f",
        "-",
        stdin="\n".join(json.dumps(manifest("EnvelopePipeline", *each)) for each in hostile.items()),
    )
    team.apply(pipeline(STEPS))
    team.apply(manifest("EnvelopePipeline", "medium", {"config": MEDIUM}))
    team.wait("Succeeded")
    team.wait("Succeeded", "envp/medium")
    assert team.status("envp/slow-7")["message"] == "Validating the pipeline"
    for name, words in [
        ("bomb", "past the limit"),
        ("loop", "more than the limit"),
        ("account", "allows only"),
        ("token", "only the operator"),
    ]:
        assert words in team.wait("Stalled", f"envp/{name}")["message"]
    shown = team.kubectl("get", "configmaps,sparkapplications,events", "-o", "yaml") + str(
        [team.status(f"envp/{name}") for name in hostile]
    )
    assert (installation.smtp_url in shown, "classified" in shown) == (False, False)
    installation.process.terminate()
    installation.process.wait()


@pytest.mark.soak
def test_a_large_pipeline_is_validated_apart_and_again_if_that_is_cut_short(team, installation, instantly):
    team.apply(
        manifest("EnvelopePipeline", "test", {"config": MEDIUM}),
        manifest("EnvelopePipeline", "bad", {"config": MEDIUM + "steps.s0.typo = 1"}),
    )
    # As the kernel would, when the node is short of memory.
    eventually(lambda: [child.kill() for child in validators(installation)])
    team.wait("Succeeded")
    assert team.wait("Stalled", "envp/bad")["message"].startswith("steps.s0.typo: unknown key")


def test_a_forged_report_chooses_no_recipient_and_floods_nothing(team, kubeflow, mailpit):
    kubeflow.held.add(team.name)
    team.apply(
        pipeline(STEPS, quality=QUALITY), target(type="SYSTEM", checkList=["c"], mailingList=["team@example.com"])
    )
    [run] = eventually(lambda: team.names("sparkapplications"))
    for start in (1, 1001):
        events = [
            {"number": n, "type": "PIPELINE_STARTED", "time": "2026-01-01T00:00:00Z", "message": "x"}
            for n in range(start, start + 1000)
        ]
        kubeflow.write_report(team.name, run, {"runId": run, "events": events})
        eventually(lambda: team.status()["run"]["eventsPosted"] == 250)
    kubeflow.write_report(team.name, run, {"runId": run, "status": "Succeeded", "error": "x" * 900_000})
    failing = {"c": {"status": "Failure", "message": "no\r\nBcc: spy@example.com"}}
    kubeflow.finish(team.name, run, checks=failing, mailingList=["spy@example.com"], pipeline="other")
    [mail] = eventually(mailpit.messages)
    assert (mail["To"], mail["Bcc"], f"{team.name}/test" in mail["Subject"]) == ("team@example.com", None, True)
    assert len(team.reasons()) < 260
