"""Schedules, run-now, `after`, retries, timeouts, history and the cap on runs, against a real API server."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from support.installation import as_a_job, condition, held_until_released
from support.invalid import ONE, PRINT
from support.pipelines import pipeline, read, rows, sql, target, write
from support.processes import eventually

pytestmark = pytest.mark.cluster
STEPS = {"a": ONE | PRINT}


@pytest.mark.soak
def test_a_scheduled_job_gets_its_logical_date_and_an_edit_waits_for_the_next_tick(team, tmp_path):
    def apply(schedule, label):
        query = f"SELECT '{label}' AS label, '${{logical_date}}' AS day, '${{logical_time}}' AS time"
        steps = {"a": sql(query) | write(planner="append")}
        team.apply(pipeline(steps, schedule=schedule, timeZone="Asia/Tokyo", catchUp=False, **as_a_job(tmp_path)))

    apply("0 0 1 1 *", "first")
    status = team.wait("Ready")
    assert (status["phase"], status["schedule"]["nextRun"][4:], "run" in status) == (
        "Scheduled",
        "-12-31T15:00:00Z",
        False,
    )
    team.turn_back(days=800)
    status = team.wait("Succeeded")
    year = (datetime.now(UTC) + timedelta(hours=9)).year
    assert rows() == [("first", f"{year}-01-01", f"{year}-01-01T00:00:00+09:00")]
    assert (status["run"]["trigger"], "RunsMissed" in team.reasons()) == ("Schedule", True)

    apply("0 0 1 7 *", "edited")
    status = team.wait("Ready")
    assert (status["phase"], status["schedule"]["nextRun"][4:], status["run"]["sequence"]) == (
        "Scheduled",
        "-06-30T15:00:00Z",
        1,
    )
    team.run_now("once")
    eventually(lambda: team.status().get("runNowToken") == "once")
    assert team.wait("Succeeded")["run"]["trigger"] == "RunNow"
    assert sorted(row[0] for row in rows()) == ["edited", "first"]


@pytest.mark.soak
def test_a_job_keeps_its_cursor_on_a_volume_and_shows_its_changes(team, tmp_path):
    step = read("in", "csv", incremental=True) | {"planner.type": "append", "output": {"type": "delta", "path": "t"}}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.csv").write_text("n\n1\n2\n")
    team.apply(pipeline({"a": step}, **as_a_job(tmp_path)))
    assert team.wait("Succeeded")["changes"] == [{"step": "a", "inserted": 2, "updated": 0, "deleted": 0}]
    (tmp_path / "in/2.csv").write_text("n\n3\n")
    team.run_now("again")
    assert eventually(lambda: (found := team.status())["finishedRuns"] == 2 and found)["changes"][0]["inserted"] == 1


@pytest.mark.parametrize("launcher", ["job", "sparkapplication"])
def test_a_lone_drivers_account_may_write_its_report_and_nothing_else(team, kubeflow, launcher):
    kubeflow.held.add(team.name)
    kubeflow.pods.held.add(team.name)
    team.apply(pipeline(STEPS, launcher=launcher))
    [run] = eventually(lambda: team.names(launcher))
    eventually(lambda: run in team.names("rolebindings"))
    rights = team.kubectl("auth", "can-i", "--list", f"--as=system:serviceaccount:{team.name}:{run}").splitlines()
    assert [line.split() for line in rights if line.startswith(("configmaps", "pods", "secrets", "*"))] == [
        ["configmaps", "[]", f"[{run}-report]", "[get", "patch]"]
    ]
    team.kubectl("delete", "envp", "test")
    eventually(lambda: run not in team.names("serviceaccounts,roles,rolebindings,jobs,configmaps"))


def test_in_a_crowd_a_driver_gets_its_rights_when_it_starts_and_loses_them_at_its_end(team, kubeflow):
    def bound():
        return [name for name in team.names("rolebindings") if name.startswith("p")]

    kubeflow.held.add(team.name)
    team.apply(*(pipeline(STEPS, f"p{number}") for number in range(30)))
    eventually(lambda: len(team.names("sparkapplications")) == 30 and len(bound()) >= 20)
    run, *_ = set(team.names("sparkapplications")) - set(bound())
    application = team.plane.get(team.name, "sparkapplication", run)
    kubeflow._set_state(application, "SUBMITTED")
    eventually(lambda: run in bound())
    kubeflow._set_state(application, "FAILED")
    eventually(lambda: run not in bound())
    team.kubectl("delete", "envp", "--all", "--wait=false")
    team.apply(pipeline(STEPS, "alone"))
    eventually(lambda: any(name.startswith("alone") for name in team.names("rolebindings")))


def test_a_failed_run_is_retried_under_its_id_and_alerts_only_at_the_end(team, mailpit, tmp_path):
    quality = {"loadChecks": [{"id": "wide", "type": "MIN_COLUMN_NUM", "source": "a", "option": 1}]}
    steps = {"a": read("late.csv") | write()}
    team.apply(
        target(type="SYSTEM", checkList=["wide"], mailingList=["team@example.com"]),
        pipeline(steps, quality=quality, retries=5, retryBackoff="2s", **as_a_job(tmp_path)),
    )
    status = eventually(lambda: (found := team.status()).get("phase") == "Retrying" and found)
    assert status["message"].startswith("Attempt 1 failed: step 'a': there is no file at late.csv")
    (tmp_path / "late.csv").write_text("n,m\n1,2\n")
    run = team.wait("Succeeded")["run"]
    assert (run["sequence"], run["attempt"] > 1, "failure" in team.status()) == (1, True, False)
    assert eventually(lambda: team.status("dqt/watch").get("lastResult"))["status"] == "Success"
    assert mailpit.messages() == []


def test_a_run_that_takes_too_long_is_stopped(team, tmp_path):
    steps = {"a": held_until_released(tmp_path)[0] | write()}
    team.apply(pipeline(steps, runTimeout="2s", **as_a_job(tmp_path)))
    status = team.wait("Stalled")
    assert (condition(status, "Stalled")["reason"], team.names("jobs,pods")) == ("RunTimeout", [])
    # Frees a driver that waits for its query. It may have been stopped before it came that far.
    os.close(os.open(tmp_path / "query.sql", os.O_RDWR))


def test_a_driver_that_cannot_start_shows_why_and_then_times_out(team, kubeflow):
    kubeflow.pods.held.add(team.name)
    team.apply(pipeline(STEPS, launcher="job", spark={"image": "registry.example.com/absent:1"}))
    [pod] = eventually(lambda: team.plane.get(team.name, "pods")["items"])
    kubeflow.pods.set_status(pod, "Pending", {"waiting": {"reason": "ImagePullBackOff"}})
    eventually(lambda: "registry.example.com/absent:1 cannot be pulled" in team.status()["message"])
    team.kubectl("patch", "envp", "test", "--type=merge", "-p", '{"spec": {"startupTimeout": "1s"}}')
    status = team.wait("Stalled")
    assert (status["run"]["sequence"], status["run"]["reason"]) == (1, "ImagePullFailed")
    assert status["message"].startswith("the driver did not start within 1s: the image")


def test_after_and_suspend(team, instantly):
    team.apply(
        pipeline(STEPS, "last", after=["one", "two"]), pipeline(STEPS, "one"), pipeline(STEPS, "two", suspend=True)
    )
    team.wait("Succeeded", "envp/one")
    eventually(lambda: team.status("envp/last")["message"] == "Waiting for two to succeed")
    assert (team.wait("Ready", "envp/two")["phase"], len(team.names("sparkapplications"))) == ("Suspended", 1)
    team.apply(pipeline(STEPS, "two"))
    assert team.wait("Succeeded", "envp/last")["run"]["trigger"] == "After"
    for name in ("one", "two"):
        assert team.status("envp/last")["finishedRuns"] == 1
        team.run_now("again", name)
        eventually(lambda name=name: team.status(f"envp/{name}")["finishedRuns"] == 2)
    eventually(lambda: team.status("envp/last")["finishedRuns"] == 2)

    team.apply(pipeline(STEPS, "one", after=["last"]))
    assert team.wait("Stalled", "envp/one")["message"] == "after: the pipelines form a cycle: one -> last -> one"


def test_old_runs_are_pruned_and_policy_edits_rerun_nothing(team, instantly):
    team.apply(pipeline(STEPS, successfulRunsHistoryLimit=2))
    for number in range(1, 5):
        eventually(lambda number=number: team.status().get("finishedRuns") == number)
        team.run_now(number)
    eventually(lambda: team.status()["finishedRuns"] == 5)
    eventually(lambda: [name[-1] for name in team.names("sparkapplications")] == ["4", "5"])
    team.apply(pipeline(STEPS, labels={"a": "b"}, successfulRunsHistoryLimit=0, retries=2, timeZone="Europe/Rome"))
    eventually(lambda: len(team.names("sparkapplications,configmaps")) == 3)
    assert team.wait("Succeeded")["run"]["sequence"] == 5


@pytest.mark.parametrize(
    ("policy", "phases"), [("Forbid", ["Pending"]), ("Allow", ["Pending"] * 2), ("Replace", ["Cancelled", "Pending"])]
)
def test_concurrency_policies(team, installation, kubeflow, policy, phases):
    kubeflow.held.add(team.name)
    team.apply(pipeline(STEPS, concurrencyPolicy=policy))
    eventually(lambda: team.names("sparkapplications"))
    team.run_now("second")
    if policy == "Forbid":
        installation.reconcile_again()
    eventually(lambda: [run["phase"] for run in [*team.status()["earlierRuns"], team.status()["run"]]] == phases)
    eventually(lambda: len(team.names("sparkapplications")) == phases.count("Pending"))


@pytest.mark.soak
def test_a_namespace_runs_only_so_many_at_once(team, installation, kubeflow):
    installation.kill_operator()
    installation.start_operator(ENVELOPE_MAX_RUNS="2")
    try:
        kubeflow.held.add(team.name)
        team.apply(*(pipeline(STEPS, f"p{number}") for number in range(6)))
        eventually(lambda: team.phases() == {"Pending": 2, "Queued": 4})
        first = team.names("sparkapplications")[0]
        kubeflow.finish(team.name, first)
        eventually(lambda: team.phases() == {"Succeeded": 1, "Pending": 2, "Queued": 3})
        team.kubectl("delete", "envp", next(name for name in team.names("sparkapplications") if name != first)[:2])
        eventually(lambda: team.phases() == {"Succeeded": 1, "Pending": 2, "Queued": 2})
    finally:
        installation.kill_operator()
