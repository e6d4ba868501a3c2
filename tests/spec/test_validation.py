import re
from pathlib import Path

import pytest

from envelope_engine.core.errors import ConfigError
from support.invalid import INVALID, ONE, PRINT
from support.pipelines import check, loaded, manifest, metric, pipeline, read, run, sql, target, write

ROWS = [metric("rows", "ROW_COUNT", "a")]


def refused(*documents, **options):
    with pytest.raises(ConfigError) as raised:
        loaded(*documents, **options)
    return str(raised.value)


@pytest.mark.parametrize("case", INVALID)
def test_an_invalid_pipeline_exits_2_and_names_file_key_and_cause(case, capsys):
    spec, message = INVALID[case]
    report = run(manifest("EnvelopePipeline", "test", spec))
    assert (report["exitCode"], report["status"]) == (2, "Failed")
    assert re.fullmatch(rf"pipeline.yaml:\d+: {re.escape(message)}", report["error"])
    assert capsys.readouterr().err == f"error: {report['error']}\n"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (ONE | read("a.csv"), "set exactly one of 'input' and 'deriver'"),
        (ONE | {"planner": {"type": "append"}}, "a planner needs an output"),
        (ONE | write(planner="upsert"), "the upsert planner does not suit the filesystem output"),
        (ONE | write(file_format="parket"), "unknown value 'parket'; did you mean 'parquet'?"),
        (ONE | write(header=True), "'header' cannot be used with format parquet"),
        (ONE | write("ftp://host/out"), "'ftp:' paths are not supported"),
        (ONE | write("."), "would delete the working directory"),
        (ONE | {"dependencies": "b"}, "expected a list such as [a, b], not 'b'"),
        (ONE | {"print": {"data": {"enable": True}}}, "did you mean 'print.data.enabled'?"),
        (ONE | {"deriver.query": {"literal": "SELECT 2"}}, "'query.literal' is set twice"),
        ({"deriver": {"query.literal": "SELECT 1"}}, "'type' is required"),
        ({"deriver": "sql"}, "expected a section of keys, not 'sql'"),
        ({"type": "looop"}, "unknown step type 'looop'; did you mean 'loop'?"),
        (read("a.csv", **{"null-value": False}), "put it in quotes"),
        (read("a.csv", encoding="klingon"), "unknown encoding 'klingon'"),
        (
            read("a.csv", schema={"type": "flat", "field": {"names": ["a"], "types": ["integer"]}}),
            "did you mean 'int'?",
        ),
        (None, "expected a section of keys, not nothing"),
    ],
)
def test_a_wrong_step_is_explained(step, message):
    problem = refused(pipeline({"a": step}, quality={"metrics": ROWS}))
    assert re.match(r"pipeline.yaml:\d+: steps.a", problem)
    assert message in problem


@pytest.mark.parametrize(
    ("quality", "message"),
    [
        ({"metrics": [metric("m", "ROW_COUNT", "b")]}, "there is no step 'b'"),
        ({"metrics": [metric("m", "AVG_NUMBR", "a", "n")]}, "did you mean 'AVG_NUMBER'?"),
        ({"metrics": [metric("m", "AVG_NUMBER", "a")]}, "AVG_NUMBER takes 1 of 'config.columns', not 0"),
        ({"metrics": ROWS * 2}, "two metrics have the id 'rows'"),
        ({"metrics": ROWS, "checks": [check("c", "EQUAL_TO", "rows")]}, "set exactly one of 'threshold' and"),
        ({"metrics": ROWS, "checks": [check("c", "EQUAL_TO", "rows", "nan")]}, "finite number"),
        ({"metrics": ROWS, "checks": [check("c", "DIFFER_BY_LT", "rows", 1)]}, "'compareMetric' is required"),
    ],
)
def test_wrong_quality_is_explained(quality, message):
    assert message in refused(pipeline({"a": ONE | PRINT}, quality=quality))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "SYSTEM", "checkList": ["enugh"], "config": {"path": "dq"}}, "did you mean 'enough'?"),
        (
            {"type": "SYSTEM", "checkList": ["enough"], "mailingList": ["a@example.com\nBcc: b@example.com"]},
            "plain address",
        ),
        ({"type": "SYSTEM", "mailingList": ["a@example.com"]}, "needs a 'checkList'"),
        ({"type": "CHECKS", "mailingList": ["a@example.com"]}, "only a SYSTEM target alerts"),
        ({"type": "CHECKS", "id": "../up", "config": {"path": "dq"}}, "id: string should match"),
        ({"type": "CHECKS", "config": {"path": "out/dq"}}, "would delete the target 'watch'"),
    ],
)
def test_a_wrong_target_is_explained(spec, message):
    quality = {"metrics": ROWS, "checks": [check("enough", "GREATER_THAN", "rows", 0)]}
    assert message in refused(pipeline({"a": ONE | write()}, quality=quality), target(**spec))


def test_a_check_list_may_span_the_bound_pipelines():
    both = [
        pipeline(
            {"a": ONE}, name, {"team": "x"}, quality={"metrics": ROWS, "checks": [check(name, "EQUAL_TO", "rows", 1)]}
        )
        for name in ("one", "two")
    ]
    watch = target(
        type="SYSTEM", checkList=["one", "two"], config={"path": "dq"}, pipelineSelector={"matchLabels": {"team": "x"}}
    )
    assert [bound.folder for bound in loaded(*both, watch).targets] == ["dq/one"]


@pytest.mark.parametrize(
    ("requirement", "bound"),
    [
        ({"key": "team", "operator": "In", "values": ["x", "y"]}, True),
        ({"key": "team", "operator": "NotIn", "values": ["x"]}, False),
        ({"key": "tier", "operator": "NotIn", "values": ["x"]}, True),
        ({"key": "tier", "operator": "Exists"}, False),
        ({"key": "tier", "operator": "DoesNotExist"}, True),
    ],
)
def test_selector_expressions(requirement, bound):
    watch = target(type="CHECKS", config={"path": "dq"}, pipelineSelector={"matchExpressions": [requirement]})
    assert bool(loaded(pipeline({"a": ONE | PRINT}, labels={"team": "x"}), watch).targets) is bound


def test_two_outputs_may_not_race_for_a_folder():
    assert "would delete the output of 'b'" in refused(pipeline({"a": ONE | write(), "b": ONE | write("out/b")}))
    assert loaded(pipeline({"a": ONE | write(), "b": sql("SELECT 2", "a") | write(planner="append")}))


def test_step_names_may_not_differ_in_case_alone():
    assert "another step has this name" in refused(pipeline({"a": ONE | PRINT, "A": ONE}))


def test_a_blocking_check_after_an_early_publish_needs_consent():
    steps = {"first": ONE | write(), "a": read("out", "parquet") | {"dependencies": ["first"]}}
    quality = {"metrics": ROWS, "checks": [check("c", "EQUAL_TO", "rows", 1, blocking=True)]}
    assert "runs only after an earlier output is published" in refused(pipeline(steps, quality=quality))
    assert loaded(pipeline(steps, quality=quality | {"allowEarlyPublish": True}))


def test_dotted_and_nested_keys_and_letter_case_mean_the_same():
    nested = {"a": {"deriver": {"type": "sql", "query": {"literal": "SELECT 1"}}} | write()}
    dotted = {"a.deriver.type": "SQL", "a.deriver.query.literal": "SELECT 1", "a": write(file_format="Parquet")}
    assert loaded(pipeline(nested)).spec == loaded(pipeline(dotted)).spec


HEAD = "apiVersion: envelope.dev/v1alpha1\nkind: EnvelopePipeline\nmetadata: {name: test}\nspec:\n"
STEPS = "  steps: {a: {deriver: {type: sql, query.literal: SELECT 1}, print.data.enabled: yes}}\n"
BOMB = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9 if n else 'x'}]\n" for n in range(12))


def test_yaml_scalars_stay_as_written():
    text = HEAD + STEPS + "  parameters: {country: NO, code: 010, version: 1.10, day: 2020-01-02, flag: true}\n"
    Path("p.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    spec = loaded("p.yaml").spec
    assert spec.steps["a"].print_data is True
    assert spec.parameters == {"country": "NO", "code": "010", "version": "1.10", "day": "2020-01-02", "flag": "true"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + STEPS + STEPS, ":6: the key 'steps' appears twice"),
        (HEAD + "  a:\xa01\n  b: 2\n", "no-break space"),
        ("```yaml\n" + HEAD, ":1: remove the ``` lines"),
        (HEAD + "\tsteps: {}\n", ":5: YAML is indented with spaces, not tabs"),
        (HEAD.replace("EnvelopePipeline", "EnvelopePipline"), "did you mean 'EnvelopePipeline'?"),
        (HEAD.replace("v1alpha1", "v2"), "apiVersion: expected 'envelope.dev/v1alpha1'"),
        (HEAD.replace("test", "Test_1"), "metadata.name: expected a name of lower-case"),
        (HEAD.replace("spec:", "specs:"), "specs: unknown key; did you mean 'spec'?"),
        (HEAD + STEPS + "---\n" + HEAD + STEPS, "is defined twice"),
        (HEAD + "  steps: !!python/name:os.system x\n", "is not supported"),
        ((HEAD + STEPS).encode("utf-16"), "is not UTF-8 text"),
        ("", "there is no EnvelopePipeline"),
        ("just words", "expected a manifest"),
        (BOMB, "expands past the limit"),
        ("[" * 100 + "]" * 100, "nested deeper than the limit"),
        ("# " + "x" * 2_000_000, "larger than the limit"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_explained(content, message):
    Path("p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert re.fullmatch(rf"p\.yaml.*{re.escape(message)}.*", refused("p.yaml"))
