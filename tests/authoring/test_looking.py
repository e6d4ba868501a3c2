"""`validate`, `plan`, `preview` and `profile`, none of which may write."""

import re
from pathlib import Path

import pytest
import yaml

from support.invalid import ONE, PRINT
from support.pipelines import (
    check,
    command,
    files_here,
    flat,
    metric,
    pipeline,
    read,
    save,
    sql,
    succeed,
    target,
    write,
)

MISTAKES = """\
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata: {name: test}
spec:
  steps:
    raw:
      input:
        type: filesystem
        format: cvs
        path: a.csv
    clean:
      dependencies: [rwa]
      deriver: {type: sql, query.literal: SELECT * FROM raw}
    other:
      deriver: {type: sql, query.literal: "SELECT ${absent}"}
  quality:
    metrics:
      - {id: rows, name: ROW_COUNT, config: {file: claen}}
    checks:
      - {id: a, type: snapshot, subtype: EQUAL_TO, config: {metrics: [row], params: {threshold: 1}}}
      - {id: b, type: snapshot, subtype: EQUAL_TO, config: {metrics: [rowz], params: {threshold: 1}}}
---
---
apiVersion: envelope.dev/v1alpha1
kind: DQTarget
metadata: {name: watch}
spec:
  pipelineRef: {name: test}
  type: CHECKS
  config: {path: dq, delimeter: ";"}
"""


def places(done):
    assert done.exit_code == 2
    return re.findall(r"^error: (\S+): ([^:\n]+)", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_validate_tells_of_every_mistake_with_its_line(line_end):
    Path("a.yaml").write_text("\ufeff" + MISTAKES, newline=line_end)
    Path("b.yaml").write_text("a: 1\na: 2\n")
    assert sorted(places(command("validate"))) == sorted(
        [
            ("a.yaml:9", "steps.raw.input.format"),
            ("a.yaml:12", "steps.clean.dependencies"),
            ("a.yaml:15", "steps.other.deriver.query.literal"),
            ("a.yaml:18", "quality.metrics[0].config.file"),
            ("a.yaml:20", "quality.checks[0]"),
            ("a.yaml:21", "quality.checks[1]"),
            ("a.yaml:30", "config.delimeter"),
            ("b.yaml:2", "the key 'a' appears twice"),
        ]
    )


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.conf", 'steps {\n a {\n  deriver.type = sql\n  deriver {\n query.literal = """\n1"""\n  qery = 1 }}}', 7),
        ("a.properties", "# Steps\nsteps.a.deriver.type=sql\nsteps.a.deriver.qery : 1\n", 3),
        (
            "a.conf",
            "Sources: [{id: a, type: HDFS, path: a, fileType: csv}]\nMetrics: [\n\n {id: a\n nme: ROW_COUNT}]",
            5,
        ),
    ],
)
def test_other_formats_have_lines_too(name, text, line):
    Path(name).write_text(text)
    assert re.search(rf"{name}:{line}: \S+: unknown key", command("validate", name).stderr)


@pytest.mark.spark
def test_deep_validation_finds_every_unresolved_name_and_writes_nothing():
    Path("a.csv").write_text("id,amount\n1,2\n")
    steps = {
        "a": read("a.csv") | write("copy"),
        "choose": {"type": "decision", "method": "literal", "result": True, "if-true-steps": [], "dependencies": ["a"]},
        "typo": sql("SELECT amont FROM a", "choose"),
        "after": sql("SELECT * FROM typo", "typo"),
        "absent": read("b.csv"),
        "not_yet": read("copy", "parquet") | {"dependencies": ["a"]},
        "keyed": sql("SELECT * FROM a", "a") | {"planner": {"type": "upsert", "fields.key": ["ids"]}},
        "command": sql("INSERT OVERWRITE DIRECTORY 'leak' USING csv SELECT 1"),
    }
    steps["keyed"]["output"] = {"type": "delta", "path": "table"}
    save(pipeline(steps, quality={"metrics": [metric("m", "NULL_VALUES", "a", "mount")]}))
    before = files_here()
    assert command("validate").exit_code == 0
    done = command("validate", "--deep")
    assert [key for _, key in places(done)] == [
        *(f"steps.{name}" for name in ("typo", "absent", "keyed", "command")),
        "quality.metrics[0]",
    ]
    assert "`amount`" in done.stderr
    assert files_here() == before


DIAMOND = {
    "a": ONE,
    "b": sql("SELECT n FROM a", "a"),
    'c"]-->x': sql("SELECT n FROM a", "a"),
    "d": sql("SELECT n FROM b", "b", 'c"]-->x') | write(),
}


def test_plan_draws_the_graph():
    quality = {"metrics": [metric("m", "ROW_COUNT", "d")], "checks": [check("some", "EQUAL_TO", "m", 1, blocking=True)]}
    save(pipeline(DIAMOND, quality=quality), target(type="CHECKS", config={"path": "dq"}))
    assert [" ".join(line.split()) for line in command("plan").stdout.splitlines()[:9]] == [
        "● a sql",
        "│",
        "├─● b sql",
        "│ │",
        '● │ c"]-->x sql',
        "│ │",
        "●─╯ d sql, overwrite to parquet out; checks: some (blocking)",
        "",
        "Target watch: writes to dq",
    ]
    mermaid = command("plan", "--mermaid").stdout
    assert re.findall(r"(\w+) --> (\w+)", mermaid) == [("s0", "s1"), ("s0", "s2"), ("s1", "s3"), ("s2", "s3")]
    assert 's2["c#34;#93;--#62;x<br>sql"]' in mermaid
    assert list(files_here()) == ["pipeline.yaml"]


@pytest.mark.parametrize(
    ("step", "runtime"),
    [
        (ONE, "native (every step"),
        (sql("SELECT soundex('a') AS s"), "spark (not on the native runtime's allow-list: steps.a: the SQL SOUNDEX"),
        (ONE | {"repartition.partitions": 2}, "spark (not on the native runtime's allow-list: steps.a.repartition"),
    ],
)
def test_plan_tells_the_runtime_without_java(step, runtime, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/nowhere")
    assert f"Runtime: {runtime}".lower() in command("plan", save(pipeline({"a": step | PRINT}))).stdout.lower()


def test_preview_shows_rows_and_writes_nothing(runtime):
    Path("a.csv").write_text("id,name\n1,[red]é\x1b[2J\n2,\n3,c\n")
    steps = {"a": read("a.csv") | write("copy"), "b": sql("SELECT * FROM a ORDER BY id", "a") | write()}
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "history.path": "history"}
    save(
        pipeline(steps | {"unrelated": read("absent.csv")}, quality=quality),
        target(type="CHECKS", config={"path": "dq"}),
    )
    before = files_here()
    shown = command("preview", "b", "-n", 2, "--runtime", runtime).stdout
    assert shown.split()[:8] == ["id", "name", "string", "string", "1", "[red]é\\x1b[2J", "2", "NULL"]
    assert "The first 2 row(s)" in shown
    assert files_here() == before
    assert "did you mean 'unrelated'?" in command("preview", "unrelate").stderr


@pytest.mark.spark
@pytest.mark.soak
def test_preview_of_a_loop_and_a_stream_writes_nothing(kafka):
    topic = kafka.topic(b"7", b"x")
    steps = {
        "a": kafka.input(
            topic, {"type": "delimited", "delimiter": ",", "schema": flat(n="long")}, **{"group.id": topic}
        ),
        "each": {"type": "loop", "mode": "serial", "source": "list", "list": [2, 3], "parameter": "k"},
        "times": sql("SELECT n * ${k} AS n FROM a", "a", "each") | write("out${k}"),
    }
    save(pipeline(steps))
    assert command("preview", "times_3").stdout.split()[:3] == ["n", "bigint", "21"]
    assert "1 row(s)" in command("preview", "a_errored").stdout
    assert (list(files_here()), kafka.offset(topic, topic) < 0) == (["pipeline.yaml"], True)


def write_sales(path, broken=False):
    rows = [f"{n},{['${x}', 'no', '010'][n % 3]},{n % 7},{'' if n % 10 == 0 else f'note {n}'}" for n in range(60)]
    Path(path).write_text("\n".join(["Id,Région name,qty,note", *rows, *["1,new,-5,"] * broken]) + "\n")


@pytest.mark.spark_cases(0)
def test_a_profile_passes_on_its_data_and_fails_on_broken_data(runtime):
    write_sales("2026 sales.csv")
    done = command("profile", "2026 sales.csv", "--runtime", runtime)
    Path("proposed.yaml").write_text(done.stdout)
    assert re.search(r"#\s+note\s+string\s+6\s", done.stdout)

    def failing():
        return {name for name, result in succeed("proposed.yaml")["checks"].items() if result["status"] == "Failure"}

    assert failing() == set()
    write_sales("2026 sales.csv", broken=True)
    assert failing() == {
        f"_2026_sales.{each}" for each in ("unique.Id", "accepted.Région name", "every_row.qty_ge_0_and_qty_lt_100")
    }


def test_a_profile_of_a_step_is_its_checks():
    proposed = yaml.safe_load(command("profile", save(pipeline({"a": ONE | PRINT})), "--step", "a").stdout)
    assert len(succeed(pipeline({"a": ONE | proposed}))["checks"]) == 3
    Path("data.bin").touch()
    assert "pass --format" in command("profile", "data.bin").stderr


def test_plan_gives_every_reason_for_spark_with_its_step():
    steps = {"a": sql("SELECT soundex('a') AS s") | write("a"), "b": sql("SELECT rand() AS r") | write("b")}
    assert "steps.a: the SQL SOUNDEX('a'); steps.b: the SQL RAND()" in command("plan", save(pipeline(steps))).output
