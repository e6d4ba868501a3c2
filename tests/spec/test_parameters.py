from pathlib import Path

import pytest

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.placeholders import fill_sql
from envelope_engine.spec.formats.redaction import Redactor
from support.invalid import PRINT
from support.pipelines import fail, loaded, pipeline, read, rows, sql, succeed, write


def path_of(written, declared=None, environment=None, **given):
    document = pipeline({"a": read(written, "csv") | PRINT}, parameters=declared or {}, application={"name": "app"})
    found = loaded(document, environment=environment, **given)
    return found.spec.steps["a"].input.path, found.notes()


def test_the_command_line_beats_the_environment_which_beats_the_manifest():
    assert path_of("${x}", {"x": 1}) == ("1", [])
    assert path_of("${x}", {"x": 1}, x="2") == ("2", [])
    shadowed = ["parameter 'x' is shadowed by the environment variable of that name"]
    assert path_of("${x}", {"x": 1}, {"x": "3"}) == ("3", shadowed)
    assert path_of("${x}", {"x": 1}, {"x": "3"}, x="2") == ("2", [])


def test_the_file_beats_parameters():
    shadowed = ["parameter 'application.name' is shadowed by the key of that name in the file"]
    assert path_of("${application.name}", **{"application.name": "other"}) == ("app", shadowed)


def test_parameters_may_use_each_other_but_values_from_outside_stay_as_they_are():
    assert path_of("${x}/$${y}", {"x": "${y}-${z}", "y": "a"}, {"z": "${y}"})[0] == "a-${y}/${y}"
    assert path_of("${x}", x="${y}")[0] == "${y}"


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        ({"yaer": "1"}, {}, r"steps.a.input.path: \$\{year\} has no value; did you mean 'yaer'"),
        ({"year": "1"}, {"yeer": "2"}, "parameter 'yeer' is not used; did you mean 'year'"),
        ({"year": "${other}", "other": "${year}"}, {}, "refers to itself"),
        ({"year": "${p0}", **{f"p{n}": f"${{p{n + 1}}}" * 10 for n in range(12)}, "p12": "x"}, {}, "expands past"),
    ],
)
def test_mistakes_are_explained(declared, given, message):
    with pytest.raises(ConfigError, match=message):
        path_of("${year}", declared, **given)


HOSTILE = "x' OR '1'='1 \\ \" ` ${y} --"


@pytest.mark.spark
def test_a_value_inside_sql_quotes_stays_text():
    query = """SELECT /* it's ${v} */ '${v}' AS a, "${v}" AS b, r'${v}' AS `${v}`, ${n} + 1 AS d -- don't"""
    succeed(pipeline({"a": sql(query) | write()}), parameters=[f"v={HOSTILE}", "n=2 * 3"])
    assert rows() == [(HOSTILE, HOSTILE, HOSTILE, 7)]


def test_sql_without_a_value_is_left_alone():
    assert fill_sql("SELECT '${a}', ${b}, 'unclosed ${b}", {"b": "1"}.get) == "SELECT '${a}', 1, 'unclosed 1"


def test_values_from_the_environment_stay_out_of_the_report(monkeypatch, capsys):
    monkeypatch.setenv("PLACE", "s3cr3t-place")
    error = fail(pipeline({"a": read("${PLACE}/a.csv") | PRINT}, parameters={"db_password": "swordfish"}))
    assert error.startswith("step 'a': there is no file at ${PLACE}/a.csv")
    everything = Path("report.json").read_text() + "".join(capsys.readouterr())
    assert "s3cr3t" not in everything
    assert "swordfish" not in everything


def test_redaction_covers_other_spellings_and_urls():
    redact = Redactor()
    redact.hide_if_secret("DB_PASSWORD", "p w")
    redact.hide_if_secret("YEAR", "2000")
    text = "P W, p%20w, 2000, db://me:other@host?password=x&a=1"
    assert redact(text) == "${DB_PASSWORD}, ${DB_PASSWORD}, 2000, db://me:***@host?password=***&a=1"
