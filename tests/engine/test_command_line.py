"""The installed commands, as separate processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from envelope_engine.runtime.spark.class_archive import ClassArchive
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, pipeline, rows, save, sql, succeed, write
from support.processes import BIN, envelope, eventually, kill, start

NO_JAVA = os.environ | {"JAVA_HOME": "/nowhere"}


def test_the_example_runs_natively_without_java():
    shutil.copytree(ROOT / "examples", "examples")
    done = envelope("run", "examples/orders", "--report", "report.json", env=NO_JAVA)
    assert done.returncode == 0, done.stderr
    assert json.loads(Path("report.json").read_text())["runtime"] == "native"
    assert rows("out/revenue") == [
        ("north", 21, 2471.0),
        ("west", 12, 1392.65),
        ("south", 16, 1022.55),
        ("east", 11, 871.45),
    ]
    assert "everyone_has_email Failure missing_emails is 2, not equal to 0" in " ".join(done.stdout.split())
    assert "no mail was sent to sales-data@example.com: ENVELOPE_SMTP_URL is not set" in done.stderr


@pytest.mark.spark
def test_spark_runs_the_example_to_the_same_result_without_noise():
    shutil.copytree(ROOT / "examples", "examples")
    done = envelope("run", "examples/orders", "--runtime", "spark")
    assert rows("out/revenue") == [
        ("north", 21, 2471.0),
        ("west", 12, 1392.65),
        ("south", 16, 1022.55),
        ("east", 11, 871.45),
    ]
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["INFO"] * 7 + ["WARNING"]


@pytest.mark.spark
@pytest.mark.parametrize(
    ("call", "cause"),
    [("Runtime.getRuntime().halt(1)", "Spark's JVM stopped answering"), ("System.absent()", "absent does not exist")],
)
@pytest.mark.soak
def test_a_jvm_that_is_gone_is_told_from_a_missing_method(call, cause):
    Path("calls.py").write_text(
        "from envelope_engine.plugin import Task\n"
        f"class Call(Task):\n    def run(self, context):\n        context.spark._jvm.{call}\n"
    )
    done = envelope("run", save(pipeline({"a": {"type": "task", "class": "calls.Call"}, "b": ONE | PRINT})))
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert cause in done.stderr


def test_missing_java_gives_the_cure():
    done = envelope("run", save(pipeline({"a": ONE | PRINT})), "--runtime", "spark", env=NO_JAVA)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Spark needs Java 17 or 21" in done.stderr


def test_validate_reads_no_data_and_imports_no_spark():
    code = "import sys; from envelope_engine.cli.main import app\ntry: app()\nfinally: print('pyspark' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "validate", ROOT / "examples/orders"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "orders is valid: 2 step(s), 3 check(s), 1 target(s)\nFalse\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["validate", "absent.yaml"], "absent.yaml: cannot be read: No such file or directory"),
        (["run", "pipeline.yaml"], "choose with --pipeline: one, two"),
        (["run", "pipeline.yaml", "--pipeline", "tow"], "did you mean 'two'?"),
        (["run", "pipeline.yaml", "-p", "year"], "must be written NAME=VALUE"),
        (["run", "pipeline.yaml", "--run-id", "../x"], "--run-id: use at most"),
    ],
)
def test_mistakes_exit_2(arguments, message):
    save(pipeline({"a": ONE | PRINT}, "one"), pipeline({"a": ONE | PRINT}, "two"))
    done = envelope(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


@pytest.mark.spark
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.soak
def test_an_interrupted_run_publishes_nothing(stop):
    succeed(pipeline({"a": ONE | write()}))
    steps = {
        "a": sql("SELECT 2 AS n") | write(),
        "slow": sql("SELECT max(hash(id)) AS h FROM range(0, 1000000000000, 1, 1)") | write("slow"),
    }
    command = [BIN / "envelope", "run", save(pipeline(steps)), "--runtime", "spark", "--report", "stopped.json"]
    process = start(command, "log.txt")
    try:
        eventually(lambda: list(Path(".out.envelope").rglob("part-*")) and Path(".slow.envelope").exists())
        process.send_signal(stop)
        process.wait(timeout=30)
    finally:
        kill(process)
    assert "Traceback" not in Path("log.txt").read_text()
    assert (process.returncode, json.loads(Path("stopped.json").read_text())["error"]) == (1, "the run was interrupted")
    assert (rows(), list(Path().glob(".*.envelope")), Path("slow").exists()) == ([(1,)], [], False)


@pytest.mark.spark
@pytest.mark.soak
@pytest.mark.timeout(300)
def test_a_second_run_starts_from_the_class_archive(tmp_path, monkeypatch):
    monkeypatch.delenv("JAVA_TOOL_OPTIONS")
    cache = tmp_path / "my cache"
    arguments = ("run", save(pipeline({"a": ONE | write()})), "--runtime", "spark")
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "ENVELOPE_CLASS_ARCHIVE": "on"}
    first = envelope(*arguments, env=environment)
    assert (first.returncode, "Archiving Spark's classes" in first.stderr) == (0, True)
    assert not [each for each in psutil.process_iter(["environ"]) if str(cache) in str(each.info["environ"])]
    logging = {"SPARK_SUBMIT_OPTS": "-Xlog:class+load:file=classes.log"}
    assert envelope(*arguments, env=environment | logging).returncode == 0
    assert "org.apache.spark.SparkContext source: shared objects file" in Path("classes.log").read_text()
    assert list(cache.rglob("*.loaded")) == []


def test_an_archive_is_built_only_once_it_pays(tmp_path, monkeypatch):
    monkeypatch.delenv("ENVELOPE_CLASS_ARCHIVE")
    builds = []
    for number in range(12):
        archive = ClassArchive(tmp_path, "java", [])
        monkeypatch.setattr(archive, "_build", lambda _, number=number: builds.append(number))
        archive.options()
        archive.loaded.write_text("".join(f"Class{n}\n" for n in range(2000)))
        archive.update("", may_build=True)
    assert builds == [11]


def test_an_archive_serves_one_class_path(tmp_path, monkeypatch):
    """Java would refuse it for another, and with it the JDK's own."""
    monkeypatch.delenv("ENVELOPE_CLASS_ARCHIVE")
    archives = [ClassArchive(tmp_path, "java", [Path(name)]) for name in ("one.jar", "other.jar")]
    archives[0].options()
    (archives[0].folder / "classes.jsa").touch()
    assert ["SharedArchiveFile" in " ".join(each.options()) for each in archives] == [True, False]
