"""The pure core, with a clock that the tests set: schedules, retries, diagnosis, and health as Argo CD computes it."""

from datetime import UTC, datetime

import pytest
import yaml
from lupa import lua51

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.report import RunReport
from envelope_engine.spec.model.pods import SparkPods
from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_operator.model.status import moment
from envelope_operator.model.target_status import TargetStatus
from envelope_operator.pipeline import decisions
from envelope_operator.render.pods import Attempt, driver_template
from envelope_operator.target import decisions as target_decisions
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, loaded, pipeline, rows, sql, succeed, write
from support.timeline import JOB, START, Timeline

APPLICATION = JOB | {"kind": "SparkApplication"}


def test_a_time_that_daylight_saving_skips_runs_right_after_it_and_a_repeated_one_once():
    spring = Timeline(schedule="30 2 * * *", timeZone="Europe/Rome")
    assert spring.ticks(48) == ["03-29T03:00:00+02:00", "03-30T02:30:00+02:00"]
    autumn = Timeline(datetime(2026, 10, 24, 12, tzinfo=UTC), schedule="30 2 * * *", timeZone="Europe/Rome")
    assert autumn.ticks(48) == ["10-25T02:30:00+02:00", "10-26T02:30:00+01:00"]


def test_an_hourly_schedule_keeps_to_real_hours():
    autumn = Timeline(datetime(2026, 10, 24, 23, 30, tzinfo=UTC), schedule="@hourly", timeZone="Europe/Rome")
    assert autumn.ticks(3) == ["10-25T02:00:00+02:00", "10-25T02:00:00+01:00", "10-25T03:00:00+01:00"]


@pytest.mark.parametrize("schedule", ["* * * * *", "30 2 * * *", "0 0 29 2 *", "*/7 1-3 * * MON"])
def test_after_an_outage_only_the_latest_tick_runs(schedule):
    timeline = Timeline(schedule=schedule, timeZone="America/New_York")
    assert timeline.look(days=2500) == ["Skipped"]
    tick = moment(timeline.status.run.logical_time)
    assert (len(timeline.status.runs), tick <= timeline.now < moment(timeline.status.schedule.next_run)) == (1, True)


def test_a_tick_waits_for_the_active_run_until_its_deadline():
    timeline = Timeline(schedule="@hourly", startingDeadlineSeconds=600)
    timeline.look(hours=1)
    timeline.look(minutes=65)
    timeline.end()
    timeline.look()
    assert timeline.look(minutes=66) == ["Missed"]
    timeline.end()
    timeline.look()
    assert ([run.logical_time[11:16] for run in timeline.status.runs], timeline.status.schedule.next_run[11:16]) == (
        ["13:00", "14:00"],
        "16:00",
    )


def test_an_edited_schedule_counts_from_the_edit_and_a_suspended_one_makes_up_one_run():
    timeline = Timeline(schedule="@yearly")
    timeline.look()
    timeline.policy, timeline.resource["metadata"]["generation"] = (
        RunPolicy.read({"schedule": "@hourly", "suspend": True}),
        2,
    )
    timeline.look(days=3, minutes=1)
    assert timeline.status.schedule.next_run == "2026-03-31T13:00:00Z"
    timeline.look(hours=5)
    assert timeline.status.run is None
    timeline.policy = RunPolicy.read({"schedule": "@hourly"})
    timeline.look()
    assert [run.logical_time for run in timeline.status.runs] == ["2026-03-31T17:00:00+00:00"]


def test_a_driver_that_has_died_beside_a_living_sidecar_fails_and_is_retried():
    timeline = Timeline(retries=1)
    timeline.look()
    states = {"spark-kubernetes-driver": {"terminated": {"reason": "OOMKilled"}}, "proxy": {"running": {}}}
    containers = [{"name": name, "state": state} for name, state in states.items()]
    run = timeline.see(pods=[pod() | {"status": {"phase": "Running", "containerStatuses": containers}}])
    assert (run.phase, run.reason, timeline.see(None).phase) == ("Stopping", "OOMKilled", "Retrying")


def test_no_startup_timeout_runs_while_a_queue_holds_the_job():
    timeline = Timeline()
    timeline.look()
    assert timeline.see(JOB | {"spec": {"suspend": True}}, hours=3).reason == "WaitingForAdmission"
    assert [timeline.see(minutes=minutes).phase for minutes in (1, 9, 1)] == ["Pending", "Pending", "Stopping"]


def test_pauses_double_and_only_a_plain_failure_is_retried():
    timeline, pauses = Timeline(retries=7, retryBackoff="10s"), []
    timeline.look()
    while (run := timeline.end(1)).phase == "Retrying":
        pauses.append((moment(run.retry_at) - timeline.now).total_seconds())
        assert timeline.see(None, seconds=pauses[-1] - 1).phase == "Retrying"
        timeline.see(None, seconds=1)
        timeline.look()
    assert (pauses, run.attempt_name[-3:], timeline.status.finished_runs) == ([10, 20, 40, 80, 160, 320, 320], "-r8", 1)
    for exit_code, phase in [(2, "Invalid"), (3, "Blocked")]:
        timeline.hash = phase
        timeline.look()
        assert timeline.end(exit_code).phase == phase


def pod(phase="Pending", labels=None, conditions=(), **state):
    containers = [{"image": "x:1", "state": state}]
    return {
        "metadata": {"labels": labels or {}},
        "status": {"phase": phase, "conditions": conditions, "containerStatuses": containers},
    }


def application(state, message=None):
    return APPLICATION | {"status": {"applicationState": {"state": state, "errorMessage": message}}}


UNSCHEDULABLE = [{"type": "PodScheduled", "reason": "Unschedulable", "message": "0/1 nodes"}]
REFUSED = "failed to run spark-submit: INFO starting\nException in thread main: pods is forbidden\n\tat some.Exception"


@pytest.mark.parametrize(
    ("view", "phase", "reason", "words"),
    [
        ({"pods": [pod(waiting={"reason": "ErrImagePull"})]}, "Pending", "ImagePullFailed", "x:1 cannot be pulled"),
        (
            {"pods": [pod(conditions=UNSCHEDULABLE)]},
            "Pending",
            "Unschedulable",
            "the driver cannot be scheduled: 0/1 nodes",
        ),
        (
            {"pods": [pod("Running"), pod(labels={"spark-role": "executor"}, conditions=UNSCHEDULABLE)]},
            "Running",
            "RunInProgress",
            "but an executor cannot",
        ),
        (
            {"pods": [pod(waiting={"reason": "CreateContainerConfigError", "message": 'secret "s" not found'})]},
            "Pending",
            "MissingReference",
            '"s"',
        ),
        (
            {"pods": [pod()], "events": [{"reason": "FailedMount", "message": 'configmap "c" not found'}]},
            "Pending",
            "MissingReference",
            '"c"',
        ),
        ({"workload": APPLICATION, "seconds": 29}, "Pending", "RunPending", "Waiting"),
        ({"workload": APPLICATION, "seconds": 30}, "Pending", "SparkOperatorMissing", "launcher: job"),
        (
            {"workload": application("FAILED", REFUSED)},
            "Failed",
            "SubmissionFailed",
            "failed: Exception in thread main: pods is forbidden",
        ),
        (
            {"workload": application("FAILED"), "pods": [pod("Failed", terminated={"reason": "OOMKilled"})]},
            "Failed",
            "OOMKilled",
            "memoryOverhead",
        ),
        ({"minutes": 10}, "Stopping", "StartupTimeout", "did not start within 10m"),
    ],
)
def test_diagnosis(view, phase, reason, words):
    timeline = Timeline()
    timeline.look()
    run = timeline.see(**view)
    assert (run.phase, run.reason, words in run.message) == (phase, reason, True), run.message


def test_a_stopped_run_ends_only_when_its_pods_have():
    timeline = Timeline(runTimeout="1m")
    timeline.look()
    timeline.see(pods=[pod("Running")])
    assert [
        timeline.see(**view).phase
        for view in ({"minutes": 1}, {"workload": None, "pods": [pod("Running")]}, {"workload": None})
    ] == ["Stopping", "Stopping", "Failed"]


def test_a_run_is_kept_until_every_target_has_seen_it():
    timeline = Timeline(schedule="@hourly", successfulRunsHistoryLimit=1)
    timeline.ticks(5)
    assert [run.sequence for run in decisions.expired_runs(timeline.status, timeline.policy, 2)] == [2, 1]
    resource = {"metadata": {"name": "p", "uid": "u"}, "status": timeline.conclude()}
    late = target_decisions.new_binding({"metadata": {"creationTimestamp": "2026-03-28T15:30:00Z"}}, resource)
    assert [run.sequence for run in target_decisions.runs_to_look_at(late, resource)] == [4, 5]


def health(kind, status, generation=1):
    script = yaml.safe_load((ROOT / "examples/argocd/health.yaml").read_text())["data"][
        f"resource.customizations.health.envelope.dev_{kind}"
    ]
    lua = lua51.LuaRuntime()
    # As in Argo CD, the script sees `obj` and none of Lua's libraries.
    run = lua.eval("function(script, obj) return setfenv(assert(loadstring(script)), {obj = obj})() end")
    return run(
        script, lua.table_from({"metadata": {"generation": generation}, "status": status}, recursive=True)
    ).status


def test_argo_cds_health_follows_the_status():
    once, nightly, paused = Timeline(), Timeline(schedule="@daily"), Timeline(suspend=True)

    def now(timeline, **more):
        timeline.look()
        return health("EnvelopePipeline", timeline.conclude(**more))

    assert (health("EnvelopePipeline", None), health("DQTarget", {"observedGeneration": -1})) == ("Progressing",) * 2
    assert [now(once), now(nightly), now(paused), now(nightly, problem="wrong")] == [
        "Progressing",
        "Healthy",
        "Suspended",
        "Degraded",
    ]
    once.end()
    assert (now(once), health("EnvelopePipeline", once.conclude(), generation=2)) == ("Healthy", "Progressing")
    nightly.look(days=1)
    nightly.end(1)
    assert now(nightly) == "Degraded"
    nightly.hash = "mended"
    assert now(nightly) == "Healthy"
    for problem, expected in [(None, "Healthy"), ("wrong", "Degraded")]:
        assert (
            health("DQTarget", target_decisions.conclude(TargetStatus(), [], 1, problem, START).as_object()) == expected
        )


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"schedule": "61 * * * *"}, "not a cron schedule: bad minute"),
        ({"schedule": "* * * * * *"}, "expected five cron fields"),
        ({"timeZone": "Europe/Roma"}, "did you mean 'Europe/Rome'"),
        ({"timeZone": "../../etc/passwd"}, "unknown time zone"),
        ({"runTimeout": 30}, "write a unit"),
        ({"launcher": "job", "application": {"executor.instances": 2}}, "a Job has no executors"),
        ({"parameters": {"logical_date": "2020-01-01"}}, "on a laptop, pass --date"),
    ],
)
def test_validation_refuses(spec, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(pipeline({"a": ONE | PRINT}, **spec))


def test_a_laptop_gives_the_same_logical_parameters():
    steps = {"a": sql("SELECT '${logical_date}' AS day, '${logical_time}' AS time") | write()}
    succeed(pipeline(steps, schedule="@daily", timeZone="Europe/Rome"), day="2026-07-01")
    assert rows() == [("2026-07-01", "2026-07-01T00:00:00+02:00")]


def test_a_retry_knows_when_its_first_attempt_was_submitted():
    timeline = Timeline(retries=2)
    timeline.look()
    first = timeline.status.run.submitted_at
    for _ in range(2):
        timeline.end(1)
        timeline.see(None, hours=1)
        timeline.look()
    run = timeline.status.run
    assert (run.attempt, run.first_submitted_at, run.submitted_at > first) == (3, first, True)
    attempt = Attempt("n", run.name, run.attempt_name, START, {}, {}, (), run.first_submitted_at)
    [container] = driver_template(SparkPods(), attempt)["spec"]["containers"]
    assert container["env"] == [{"name": "ENVELOPE_FIRST_ATTEMPT", "value": first}]


def test_accepted_checks_hold_for_one_run_and_a_repeat_is_told():
    timeline = Timeline(schedule="@hourly")
    asked = {"envelope.dev/run-now": "1", "envelope.dev/accept": "usual, fresh"}
    timeline.resource["metadata"]["annotations"] = asked
    timeline.look()
    report = RunReport(run_id="r", already_published=["load"])
    report.finish(0, None)
    run = timeline.see(report=report)
    assert (run.accepted, "already published load" in run.message) == (["usual", "fresh"], True)
    timeline.look(hours=1)
    assert (timeline.status.run.trigger, timeline.status.run.accepted) == ("Schedule", [])
