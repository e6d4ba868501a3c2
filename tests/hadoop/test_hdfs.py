"""HDFS with Kerberos on. A JVM logs in once, so each run is a process of its own."""

import base64
import csv
import json
import os
import re
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envelope_engine.runtime.jvm import jars
from support.hdfs import Hdfs
from support.kudu import Kudu
from support.pipelines import ROOT, check, flat, metric, pipeline, read, rows, save, sql, target, write
from support.processes import BIN, envelope, eventually, start
from support.stores import UPSERT, delta_rows
from support.streams import draining

pytestmark = [pytest.mark.hadoop, pytest.mark.timeout(400)]
TARGETS = """Targets: [
  { type: SYSTEM, id: watch, checkList: [check_1, check_3], mailingList: ["team@example.com"], config: ${file} }
  { type: CHECKS, config: ${file} }, { type: COLUMNAR-METRICS, config: ${file} }
  { type: FILE-METRICS, config: ${file} }, { type: COMPOSED-METRICS, config: ${file} }
]
file { fileFormat: csv, path: "./Agile.DataQuality/results", delimiter: ",", savemode: append }"""
SOURCE_DOCUMENT = ROOT.parent / "shared" / "sources" / "dataquality-targets.txt"


@pytest.fixture(scope="module")
def hdfs(kdc, tmp_path_factory):
    with Hdfs(tmp_path_factory.mktemp("hdfs"), kdc) as cluster:
        yield cluster


@pytest.fixture
def home(hdfs, request):
    return "/user/etl/" + re.sub(r"\W", "_", request.node.name)


def run_on(hdfs, file, *arguments, code=0, **environment):
    done = envelope(
        "run", file, "--report", "report.json", *arguments, env=os.environ | hdfs.environment | environment, timeout=120
    )
    assert done.returncode == code, done.stderr[-3000:]
    report = Path("report.json").read_text()
    assert base64.b64encode(hdfs.keytab.read_bytes()).decode()[:40] not in done.stdout + done.stderr + report
    assert "Traceback" not in done.stderr
    return json.loads(report)


def put(hdfs, home, files):
    for name, text in files.items():
        Path("upload", name).parent.mkdir(parents=True, exist_ok=True)
        Path("upload", name).write_text(text)
    hdfs.fs("-put", "upload", home)
    hdfs.fs("-chown", "-R", "etl", home)


@pytest.mark.parametrize("whose", [pytest.param("ours", marks=pytest.mark.smoke), "the source document's"])
def test_a_dataquality_files_targets_are_written_to_hdfs(hdfs, home, mailpit, whose):
    if whose != "ours" and not SOURCE_DOCUMENT.exists():
        pytest.skip("the source documents are not here")
    targets = TARGETS if whose == "ours" else "Targets: [" + SOURCE_DOCUMENT.read_text().rpartition("Targets: [")[2]
    put(hdfs, home, {"sales.csv": "id,amount\n1,\n2,5\n"})
    condition = "type: snapshot, subtype: EQUAL_TO, config: {metrics: [nulls], params: {threshold: %d}}"
    config = f"""Sources: [{{ id: S, type: HDFS, path: "{home}/sales.csv", fileType: csv, header: true }}]
        Metrics: [{{ id: nulls, name: NULL_VALUES, config: {{ file: S, columns: [amount] }} }}
                  {{ id: rows, name: ROW_COUNT, config: {{ file: S }} }}]
        ComposedMetrics: [{{ id: share, formula: "$nulls / $rows" }}]
        Checks: [{{ id: check_1, {condition % 1} }}, {{ id: check_3, {condition % 0} }}]
        {targets}"""
    document = pipeline(None, config=config, application=hdfs.login | {"paths.base": f"hdfs://{home}"})
    report = run_on(hdfs, save(document), ENVELOPE_SMTP_URL=mailpit.url)
    written = {path.name.partition("-20")[0]: path for path in hdfs.fetched(f"{home}/Agile.DataQuality").rglob("*.csv")}
    assert len(written) == len(report["targets"]) == 5
    found = {name: list(csv.DictReader(path.read_text().splitlines())) for name, path in written.items()}
    assert [(row["checkId"], row["status"]) for row in found["CHECKS"]] == [
        ("check_1", "Success"),
        ("check_3", "Failure"),
    ]
    assert found["COMPOSED-METRICS"][0]["result"] == "0.5"
    assert len(mailpit.messages()) == 1
    assert not Path("Agile.DataQuality").exists()


def test_a_cursor_lies_in_hdfs(hdfs, home):
    put(hdfs, home, {"unused": ""})
    source = {"type": "jdbc", "url": "jdbc:sqlite:data.db", "tablename": "t", "incremental": {"column": "n"}}
    application = hdfs.login | {"state.path": f"{hdfs.url}{home}/state"}
    file = save(pipeline({"a": {"input": source} | write(planner="append")}, application=application))
    for script in ("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (3)", "INSERT INTO t VALUES (2), (4)"):
        with closing(sqlite3.connect("data.db")) as connection:
            connection.executescript(script)
        run_on(hdfs, file)
    assert sorted(rows()) == [(1,), (2,), (3,), (4,)]
    assert "up to 4" in envelope("state", file, env=os.environ | hdfs.environment).stdout


def test_inputs_outputs_tables_and_history(hdfs, home):
    put(hdfs, home, {"in/é 1.csv": "key;value\r\n1;a\r\n", "in/2.csv": "key;value\n2;b\n", "in/other.txt": "x"})
    pq.write_table(pa.table({"n": [7]}), "local.parquet")
    there, copy = hdfs.url + home, sql("SELECT * FROM a WHERE key >= '${least}'", "a")
    steps = {
        "a": read(f"hdfs://{home}/in/*.csv"),
        "parts": copy | write(f"{there}/parts", **{"partition.by": ["key"], "overwrite.partitions": "all"}),
        "added": copy | write(f"{there}/added", planner="append"),
        "hive": copy
        | {"planner.type": "append", "output": {"type": "hive", "table": "t", "location": f"{there}/hive"}},
        "local": read("local.parquet") | write("out"),
        **{
            kind: copy | {"planner": UPSERT, "output": {"type": kind, "path": f"{there}/{kind}"}}
            for kind in ("delta", "iceberg")
        },
    }
    trend = {"id": "steady", "type": "trend", "subtype": "AVERAGE_BOUND_FULL_CHECK"}
    trend["config"] = {"metrics": ["m"], "rule": "record", "params": {"threshold": 0.1, "timewindow": 2}}
    quality = {"metrics": [metric("m", "ROW_COUNT", "parts")], "checks": [trend], "history.path": f"{there}/history"}
    quality["postprocessing"] = [
        {"mode": "enrich", "config": {"metrics": ["m"], "saveTo": {"fileName": "r", "path": there}}}
    ]
    page = target(type="CHECKS", config={"path": there, "savemode": "overwrite", "html": True})
    file = save(pipeline(steps, quality=quality, application=hdfs.login), page)
    for least, day, run_id in ((1, "01", "one"), (2, "02", "two"), (2, "02", "two")):
        report = run_on(hdfs, file, "-p", f"least={least}", "--date", f"2026-01-{day}", "--run-id", run_id)
    assert report["checks"]["steady"]["status"] == "Failure"
    assert "2" in report["checks"]["steady"]["message"]
    found = hdfs.fetched(home)
    assert sorted(path.name for path in (found / "parts").iterdir()) == ["_SUCCESS", "key=2"]
    assert sorted(rows(found / "added")) == [("1", "a"), ("2", "b"), ("2", "b")]
    assert (len(delta_rows(str(found / "delta"))), rows("out")) == (2, [(7,)])
    assert len(rows(found / "hive")) == 3
    assert list((found / "iceberg/metadata").glob("*.json"))
    assert "<polyline" in (found / "CHECKS.html").read_text()
    assert (found / "r.csv").read_text().split() == ["m", "1.0"]
    assert not list(found.glob(".*envelope"))


def executors_environment():
    """Their worker keeps its files in SPARK_HOME."""
    Path("spark").mkdir()
    for name in ("bin", "jars", "python"):
        Path("spark", name).symlink_to(jars.SPARK_JARS.with_name(name))
    return {"SPARK_HOME": str(Path("spark").absolute()), "SPARK_SCALA_VERSION": "2.13", "ENVELOPE_CLASS_ARCHIVE": "off"}


def with_executors(hdfs):
    """In processes of their own they have no login. Only Kubernetes gives them HDFS tokens, as `make e2e` tests."""
    realms = f"-Djava.security.krb5.conf={hdfs.kdc.config}"
    return hdfs.login | {"spark.conf.spark": {"master": "local-cluster[1,2,1024]", "executor.extraJavaOptions": realms}}


def test_a_stream_resumes_from_its_checkpoint_after_a_kill(hdfs, home):
    put(hdfs, home, {"in/1.csv": "n\n1\n"})
    steps = {"a": read("in", "csv", stream=True, schema=flat(n="int")) | write("out", planner="append")}
    application = hdfs.login | {"paths.base": hdfs.url + home}
    command = [BIN / "envelope", "run", save(pipeline(steps, application=application))]
    driver = start(command, "log", env=os.environ | hdfs.environment, start_new_session=True)
    try:
        eventually(lambda: "wrote 1 row" in Path("log").read_text(), 90)
        second = save(draining(steps, application), path="second.yaml")
        assert "another driver is using the checkpoint" in run_on(hdfs, second, code=1)["error"]
    finally:
        os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()
    Path("2.csv").write_text("n\n2\n")
    hdfs.fs("-put", "2.csv", f"{home}/in")
    run_on(hdfs, second)
    assert sorted(rows(hdfs.fetched(f"{home}/out"))) == [(1,), (2,)]


def test_no_login_and_no_permission_are_named(hdfs):
    steps = {"a": sql("SELECT 1 AS n") | write("hdfs:///forbidden/out")}
    assert "Kerberos" in run_on(hdfs, save(pipeline(steps)), code=1)["error"]
    assert "Permission denied: user=etl" in run_on(hdfs, save(pipeline(steps, application=hdfs.login)), code=1)["error"]


def test_executors_write_to_a_kudu_that_requires_kerberos(hdfs, kdc, tmp_path):
    with Kudu(tmp_path, kdc) as kudu:
        table = kudu.table(["key"], {"key": "INT64"})
        steps = {"a": sql("SELECT id AS key FROM range(3)") | {"planner.type": "upsert", "output": table}}
        steps["b"] = {"dependencies": ["a"], "input": table}
        quality = {"metrics": [metric("m", "ROW_COUNT", "b")], "checks": [check("c", "EQUAL_TO", "m", 3)]}
        application = with_executors(hdfs)
        report = run_on(
            hdfs, save(pipeline(steps, quality=quality, application=application)), **executors_environment()
        )
        assert (report["metrics"], kudu.rows(table, "key")) == ({"m": 3}, [(0,), (1,), (2,)])
