"""`envelope test`."""

from pathlib import Path

import pytest

from support.pipelines import check, command, files_here, flat, metric, pipeline, read, save, sql, write

DATABASE = {"input": {"type": "jdbc", "url": "jdbc:sqlite:absent.db", "tablename": "t"}}
STEPS = {
    "sales": DATABASE,
    "totals": sql("SELECT shop, SUM(amount * ${rate}) AS total FROM sales GROUP BY shop ORDER BY shop", "sales")
    | write(),
}
QUALITY = {"metrics": [metric("rows", "ROW_COUNT", "sales")], "checks": [check("many", "GREATER_THAN", "rows", 5)]}
SALES = [{"shop": "a", "amount": 0.1}, {"shop": "a", "amount": 0.2}, {"shop": "b", "amount": None}]


def tried(*arguments, steps=STEPS, quality=QUALITY, **case):
    Path("tests").mkdir(exist_ok=True)
    save(pipeline(steps, quality=quality, parameters={"rate": 1}))
    save({"given": {"sales": SALES}} | case, path="tests/case.yaml")
    before = files_here()
    done = command("test", *arguments)
    assert files_here() == before
    return done.exit_code, " ".join(done.output.split())


@pytest.mark.spark_cases(0)
def test_equal_values_pass_however_they_are_spelt(runtime):
    expected = [{"SHOP": "b"}, {"SHOP": "a", "total": "0.60"}]
    case = {"expect": {"totals": expected}, "metrics": {"rows": 3}, "checks": {"many": "Failure"}}
    assert tried("--runtime", runtime, parameters={"rate": 2}, **case) == (
        0,
        "passed tests/case.yaml 1 passed, 0 failed",
    )


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"expect": {"totals": [{"shop": "a", "total": 0.4}, {"shop": "b"}]}}, "- expected a [0.4] + found a [0.3"),
        ({"expect": {"totals": [{"shop": "a"}]}}, "1 row(s) differ: shop + extra b"),
        ({"expect": {"totals": [{"shop": name} for name in "aab"]}}, "- missing a"),
        ({"expect": {"totals": [{"shop": "a"}, {"shop": "b "}]}}, '- missing "b " + extra b'),
        ({"expect": {"totals": []}}, "2 row(s) differ"),
        (
            {"expect": {"totals": {"rows": [{"shop": "b"}, {"shop": "a"}], "ordered": True}}},
            "- expected [b] + found [a]",
        ),
        ({"expect": {"totals": [{"totl": 1}]}}, "there is no column 'totl'; did you mean 'total'?"),
        ({"metrics": {"rows": 4}}, "the metric 'rows': expected 4, found 3"),
        ({"checks": {"many": "Success"}}, "the check 'many': expected Success, found Failure (rows is 3"),
        ({"error": "overflow"}, "expected an error with 'overflow', and there was none"),
        (
            {"given": {"sales": {"rows": SALES, "types": {"amount": "int"}}}, "metrics": {"rows": 3}},
            "'0.1' of the column",
        ),
    ],
)
def test_a_difference_fails_and_is_shown(case, words):
    code, said = tried(**case)
    assert code == 1
    assert words in said


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({}, "would pass whatever happens"),
        ({"expect": {"total": []}}, "expect.total: there is no step 'total'; did you mean 'totals'?"),
        ({"checks": {"mny": "Success"}}, "did you mean 'many'?"),
        ({"expected": {}}, "expected: unknown key; did you mean 'expect'?"),
        ({"given": {}, "metrics": {"rows": 0}}, "a test reads no jdbc input but local files; give rows for 'sales'"),
    ],
)
def test_a_case_that_does_not_fit_is_invalid(case, words):
    code, said = tried(**case)
    assert (code, said.startswith("error: tests/case.yaml")) == (2, True)
    assert words in said


def test_rows_come_from_files_and_have_the_inputs_types():
    Path("tests").mkdir()
    Path("tests/given.csv").write_text("\ufeffcode;day\r\n007;2026-01-31\r\n")
    Path("tests/expected.csv").write_text("code,next,note\n7,2026-02-01,\n")
    steps = {
        "sales": read("absent.csv", schema=flat(code="int", day="date", note="string")),
        "b": sql("SELECT code, DATE_ADD(day, 1) AS next, note FROM sales", "sales") | write(),
    }
    assert tried(steps=steps, given={"sales": "given.csv"}, expect={"b": "expected.csv"})[0] == 0


@pytest.mark.spark
def test_an_expected_error():
    steps = {"sales": DATABASE, "b": sql("SELECT 1 / (amount - 0.1) AS x FROM sales", "sales") | write()}
    assert tried(steps=steps, error="by zero")[0] == 0
    assert tried(steps=steps, error="something else")[0] == 1
