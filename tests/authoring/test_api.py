"""The Python API."""

import re
from datetime import date
from pathlib import Path

import pytest

from envelope_engine.api import PipelineFailed, run
from envelope_engine.runtime.spark import launching
from support.invalid import ONE
from support.pipelines import ROOT, check, metric, pipeline, rows, save, sql, write


def test_the_docs_example(capsys):
    Path("examples").symlink_to(ROOT / "examples")
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0], {})
    assert capsys.readouterr().out.endswith("60.0 Success\n")
    assert Path("out/orders.html").exists()


def test_parameters_and_date_arrive_and_a_retry_publishes_once():
    file = save(pipeline({"a": sql("SELECT '${logical_date} ${flag}' AS text") | write(planner="append")}))
    for _ in range(2):
        run(Path(file), parameters={"flag": True}, date=date(2026, 3, 4), run_id="daily")
    assert rows() == [("2026-03-04 true",)]


def test_a_blocked_or_invalid_run_raises():
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [check("c", "EQUAL_TO", "m", 2, blocking=True)]}
    for file, code, words in ((save(pipeline({"a": ONE}, quality=quality)), 3, "check 'c'"), ("no.yaml", 2, "no.yaml")):
        with pytest.raises(PipelineFailed, match=words) as raised:
            run(file)
        assert raised.value.report.exit_code == code


@pytest.mark.soak
@pytest.mark.spark
def test_the_callers_session_is_used_and_left_as_it_was():
    spark = launching.new_session(launching.spark_context("caller", {}), {"spark.sql.ansi.enabled": "false"}, [])
    spark.range(3).createTempView("mine")
    report = run(save(pipeline({"total": sql("SELECT sum(id) AS n FROM mine") | write()})), spark=spark)
    assert (report.runtime, rows()) == ("spark", [(3,)])
    assert (spark.conf.get("spark.sql.ansi.enabled"), spark.catalog.tableExists("total")) == ("false", False)
    assert spark.table("mine").count() == 3
