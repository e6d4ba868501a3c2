"""DataQuality's own configuration files."""

import shutil
from pathlib import Path

import pytest

from support.pipelines import fail, succeed

SOURCES = """
Databases: []
Sources: [
  { id = "SALES", type = "HDFS", path = "sales-{{yyyyMMdd}}.csv", fileType = "csv", delimiter = ";", header = true,
    keyFields = ["id"] }
  { id = "SHOPS", type = "HDFS", path = "shops.txt", fileType = "fixed", fieldLengths = ["shop:2", "town:6"] }
  { id = "TYPED", type = "HDFS", path = "typed.csv", fileType = "csv",
    schema = [{name: "n", type: "integer"}, {name: "day", type: "date", format: "dd/MM/yyyy"}] }
]
"""
REST = """
VirtualSources: [
  { id = "BIG", type = "FILTER-SQL", parentSources = ["SALES"], sql = "select * from SALES where amount > 5.0" }
  { id = "PLACED", type = "JOIN", parentSources = ["SALES", "SHOPS"], joiningColumns = ["shop"], joinType = "inner" }
]
Metrics: [
  { id: "1", name: "ROW_COUNT", type: "FILE", description: "", config: { file: "BIG" } }
  { id: 2, name: "NULL_VALUES", type: "COLUMN", description: "", config: { file: "SALES", columns: ["amount"] } }
  { id: 3, name: "STRING_VALUES", type: "COLUMN", description: "",
    config: { file: "PLACED", columns: ["r_town"], params: {compareValue: "Oslo"} } }
  { id: 4, name: "FRESHNESS", config: { file: "TYPED", columns: ["day"] } }
]
ComposedMetrics: [{ id: "sum", name: "Sum", description: "", formula: "$1+$2" }]
LoadChecks: [{ id = "there", type = "EXIST", source = "SHOPS", option = true }]
Checks: [
  { type: "snapshot", subtype: "BASIC_NUMERIC", config: { metrics: ["sum"], params: {threshold: "1", compRule: "GT"} } }
  { id: "steady", type: "trend", subtype: "AVERAGE_BOUND_FULL_CHECK",
    config: { metrics: ["1"], rule: "record", params: {threshold: "0.5", timewindow: "3"} } }
]
Targets: [
  { type: "COLUMN_METRICS", config: { fileFormat: "csv", path: "dq", savemode: "overwrite" } }
  { type: "SYSTEM", id: "watch", checkList: ["steady"], mailingList: ["team@example.com"], config: { path: "dq" } }
]
Postprocessing: [
  { mode: "enrich", config: { source: "BIG", metrics: ["sum"], checks: ["steady"], extra: { by: "Zoë" },
      saveTo: { fileName: "rich", fileFormat: "csv", path: "reports" } } }
  { mode: "arrange", config: { source: "rich", columnOrder: ["by", {amount: {double: 2}}, {id: {int: "%03d"}}],
      saveTo: { fileName: "neat", path: "reports", delimiter: "|" } } }
  { mode: "transpose_by_key", config: { source: "neat", keyColumns: ["id"],
      saveTo: { fileName: "long", path: "reports" } } }
  { mode: "transpose_by_column", config: { source: "neat", keyColumns: ["by"], numberOfColumns: 2,
      saveTo: { fileName: "wide", path: "reports", quoted: true } } }
]
"""


def saved(text):
    Path("sales-20240301.csv").write_text("id;shop;amount\n1;01;7.5\n2;01;\n3;02;1\n")
    Path("shops.txt").write_text("01Oslo  \n02Rome\n")
    Path("typed.csv").write_text("1,29/02/2024\n")
    Path("sales.conf").write_text(text)
    return "sales.conf"


@pytest.mark.spark
def test_a_file_runs_as_it_is(mailpit, monkeypatch):
    monkeypatch.setenv("ENVELOPE_SMTP_URL", mailpit.url)
    report = succeed(saved(SOURCES + REST), day="2024-03-01")
    assert report["metrics"] == {"1": 1, "2": 1, "3": 2, "4": 48, "sum": 2}
    assert {name: result["status"] for name, result in report["checks"].items()} == {
        "there": "Success",
        "BASIC_NUMERIC:snapshot:sum:1.0,GT": "Success",
        "steady": "NotJudged",
    }
    assert 'failing rows: [{""id"":""2""}]' in Path("dq/COLUMNAR-METRICS.csv").read_text()
    assert {path.name: path.read_text() for path in Path("reports").iterdir()} == {
        "rich.csv": "id,shop,amount,sum,steady,by\n1,01,7.5,2.0,NotJudged,Zoë\n",
        "neat.csv": "by|amount|id\nZoë|7.50|001\n",
        "long.csv": "id,KEY,VALUE\n001,by,Zoë\n001,amount,7.50\n",
        "wide.csv": '"KEY_1","VALUE_1","KEY_2","VALUE_2","amount","id"\n"by","Zoë","","","7.50","001"\n',
    }
    assert (mailpit.messages(), Path(".envelope/history/sales/2024-03-01.json").exists()) == ([], True)
    shutil.copy("sales-20240301.csv", "sales-20240302.csv")
    wider = saved(SOURCES + REST.replace("amount > 5.0", "true"))
    assert succeed(wider, day="2024-03-02")["checks"]["steady"]["status"] == "Failure"
    assert [mail["To"] for mail in mailpit.messages()] == ["team@example.com"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('Sources += { id = "T", type = "TABLE", database = "D", table = t }', "there is no database 'D'"),
        ('Sources += { id = "T", type = "TABLE", database = "D" }', "'table' is required with type TABLE"),
        ('Sources += { id = "T", type = "HBASE", table = "t", columns = [a] }', "HBase is not supported"),
        (
            'Sources += { id = "T", type = "HDFS", path = p, filetype = csv }',
            "Sources[3].filetype: unknown key; did you",
        ),
        ("Metric: []", "Metric: unknown key; did you mean 'Metrics'?"),
        (
            'Targets += { type: SYSTEM, checkList: [stedy], mailingList: ["a@example.com"] }',
            "Targets[2]: checkList: no bound",
        ),
        ("Metrics += { id: 9, name: REGEX_VALUES, config: { file: BIG, columns: [id] } }", "'regex' is required"),
        (
            "Metrics += { id: 9, name: MAX_NUMBER, config: { file: BIG, columns: [id], params.regex: x } }",
            "cannot be used",
        ),
    ],
)
def test_mistakes_are_explained(extra, message):
    assert message in fail(saved(SOURCES + REST + extra), code=2)


@pytest.mark.spark
def test_a_source_takes_the_mode_that_the_error_suggests():
    Path("ragged.csv").write_text("a,b\nc,d\ne,f,g\n")
    text = """
    Sources: [{ id = a, type = HDFS, path = ragged.csv, fileType = csv, MODE }]
    Metrics: [{ id: n, name: ROW_COUNT, config.file: a }]
    """
    assert "set mode to PERMISSIVE" in fail(saved(text.replace(", MODE", "")))
    assert succeed(saved(text.replace("MODE", "mode = PERMISSIVE")))["metrics"] == {"n": 3}
