"""CSV as people save it gives the clean file's rows, or an error that names the file and the cure."""

import bz2
import gzip
import re
from contextlib import suppress
from datetime import date
from itertools import product
from pathlib import Path

import pytest

from envelope_engine.connectors.filesystem.csv_patterns import DATE
from support.pipelines import fail, flat, pipeline, read, rows, succeed, table, text_of, write

CLEAN = 'id,name,note\n007,Zoë,"a, ""b"""\n8,Al,\n9,Bo,c\\d\n'
ROWS = [("007", "Zoë", 'a, "b"'), ("8", "Al", None), ("9", "Bo", "c\\d")]
SEMICOLONS = 'id;name;note\n007;Zoë;"a, ""b"""\n8;Al;\n9;Bo;c\\d\n'


def reading(content, name="in.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return pipeline({"a": read(name, "csv", **options) | write()})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n8", "\n,,\n8") + ",,\n",
        CLEAN.replace("id,name,", " id , name,"),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace(";", "|"),
    ],
)
def test_harmless_differences_give_the_same_rows(content, runtime):
    succeed(reading(content), runtime=runtime)
    assert (table().column_names, rows()) == (["id", "name", "note"], ROWS)


@pytest.mark.spark
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace("\n8", "\n   \n8"), {}),
        (CLEAN.replace(",", ", ").replace("a,  ", "a, "), {}),
        (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "UTF-16"}),
        ("# Report\n" + CLEAN, {"comment": "#"}),
        (CLEAN.replace('""', '\\"'), {"escape": "\\"}),
        (CLEAN.replace('"a, ""b"""', "'a, \"b\"'"), {"quote": "'"}),
        (SEMICOLONS.replace(";", "::"), {"separator": "::"}),
        (CLEAN.replace("Al,", "Al,NA") + ",,\n", {"null-value": "NA"}),
        (
            CLEAN.replace("Zoë,", " Zoë , ").replace('"\n', '" \n'),
            {"ignore-leading-ws": True, "ignore-trailing-ws": True},
        ),
        (CLEAN + "10,x\n11,x,y,z\n", {"mode": "DROPMALFORMED"}),
        (CLEAN.replace("Al,", "Al"), {"mode": "permissive"}),
        (gzip.compress(CLEAN.encode()), {"name": "in.csv.gz"}),
        (bz2.compress(CLEAN.encode()), {"name": "in.csv.bz2"}),
        (CLEAN, {"name": "in [1] {a} 100%.csv"}),
    ],
)
def test_options_give_the_same_rows(content, options):
    succeed(reading(content, **options))
    assert rows() == ROWS


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Sales report\n\n" + CLEAN, {}, "in.csv, line 1: this looks like a title"),
        ("Sales report,,\n" + CLEAN, {}, "in.csv, line 1: this looks like a title"),
        ("Sales report\n" + SEMICOLONS, {}, "in.csv, line 1: this looks like a title"),
        (",,\n" + CLEAN, {}, "in.csv, line 1: an empty row stands above the header"),
        (CLEAN.encode("cp1252"), {}, "in.csv is not UTF-8 text; set encoding"),
        (CLEAN.encode("utf-16-le").replace(b"\xeb", b"e"), {}, "in.csv is not UTF-8 text; set encoding"),
        (CLEAN.encode() + b"1,a,b\n" * 5000 + b"2,\xe9,c\n", {}, "in.csv is not UTF-8 text; set encoding"),
        (CLEAN + "10,x\n", {}, "in.csv, line 5: the row has 2 fields but the header has 3"),
        (CLEAN + "1,a,b\n" * 50 + "10,x,y,z\n", {}, "in.csv, line 55: the row has 4 fields but the header has 3"),
        (CLEAN + '10,x,"open\n11,y,z\n', {}, 'in.csv, line 5: a " opens a value that is never closed'),
        (CLEAN.replace('""', '\\"'), {}, 'in.csv, line 2: text follows a closing "'),
        (CLEAN + '1,"a\nb",c\r\n', {}, "in.csv mixes kinds of line end"),
        (SEMICOLONS, {"header": False}, "in.csv seems to be separated by ';'"),
        ("", {}, "in.csv is empty"),
        (CLEAN, {"schema": flat(id="int", name="string")}, "the schema has 2; only the header has 'note'"),
        (CLEAN, {"schema": flat(ID="int", age="int", name="string", note="string")}, "only the schema has 'age'"),
        ("a,b,\n1,2,\n", {"schema": flat(a="int", b="int")}, "the line ends with a separator"),
        ("a,b\n1,2,3\n", {"schema": flat(a="int", b="int")}, "line 2: the row has 3 fields but the schema has 2"),
        (CLEAN, {"schema": flat(name="string", id="string", note="string")}, "columns in another order"),
        (CLEAN, {"schema": flat(id="int", name="string", note="string"), "header": False}, "set header to true"),
        (CLEAN, {"schema": flat(id="int", name="int", note="string")}, "in.csv: 'Zoë' in column 'name' does not fit"),
        ("d,e\n01/02/2024,x\n", {"schema": flat(d="date", e="string")}, "set date-format"),
        (gzip.compress(CLEAN.encode())[:-12], {"name": "in.csv.gz"}, "in.csv.gz cannot be read"),
        (CLEAN, {"name": "_in.csv"}, "Spark skips files whose names start with"),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_the_rest_names_the_file_and_the_cure(content, options, message):
    error = fail(reading(content, **options))
    assert error.startswith("step 'a': ")
    assert message in error


def test_skipped_empty_rows_are_reported_and_can_be_kept():
    assert "in.csv: skipped 1 empty row(s)" in succeed(reading(CLEAN + ",,\n"))["warnings"][0]
    succeed(reading(CLEAN + ",,\n", **{"keep-empty-rows": True}))
    assert rows() == [*ROWS, (None, None, None)]


def test_inference_keeps_leading_zeros_long_numbers_and_times(runtime):
    text = "zip,n,big,x,seat,time,day,at,ok\n"
    text += "01234,1,12345678901234567890,1.5,12D,05:58:20,2024-02-29,2024-02-29 10:00,true\n"
    succeed(reading(text + "99999,,1,2,1F,06:00:00,,2024-03-01,FALSE\n", **{"infer-schema": True}), runtime=runtime)
    kinds = [str(kind).partition("[")[0] for kind in table().schema.types]
    assert kinds == [
        "string",
        "int32",
        "decimal128(38, 0)",
        "double",
        "string",
        "string",
        "date32",
        "timestamp",
        "bool",
    ]


@pytest.mark.spark
@pytest.mark.parametrize(("mode", "expected"), [("PERMISSIVE", [(date(2024, 2, 1), None)]), ("DROPMALFORMED", [])])
def test_only_a_written_mode_turns_misfits_into_nulls_or_drops_them(mode, expected):
    options = {
        "schema": flat(d="date", x="double"),
        "date-format": "dd/MM/yyyy",
        "positive-infinity": "∞",
        "mode": mode,
    }
    succeed(reading("d,x\n01/02/2024,abc\n31/12/2024,∞\n", **options))
    assert rows() == [*expected, (date(2024, 12, 31), float("inf"))]


def test_globs_and_folders(runtime):
    for name in ("a/1.csv", "a/2.csv", "a/_SUCCESS", "b/1.csv", "c/1.csv", "a/old/1.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"file,n\n{name},1\n")
    succeed(pipeline({"a": read("{a,b}/[^2].csv") | write()}), runtime=runtime)
    assert sorted(name for name, _ in rows()) == ["a/1.csv", "b/1.csv"]
    report = succeed(pipeline({"a": read("a", "csv") | write()}), runtime=runtime)
    assert sorted(name for name, _ in rows()) == ["a/1.csv", "a/2.csv"]
    assert "a/old is not read" in report["warnings"][0]
    Path("a/3.csv").write_text("n,file\n1,x\n")
    assert "3.csv, line 1: the columns differ from those of" in fail(pipeline({"a": read("a", "csv") | write()}))


@pytest.mark.spark
@pytest.mark.parametrize("compression", ["none", "gzip", "bzip2", "deflate", "lz4", "snappy"])
@pytest.mark.spark_cases(2)
def test_what_is_written_reads_back_whole(compression):
    Path("in.csv").write_text(CLEAN + '10," padded ","two\nlines"\n')
    succeed(
        pipeline(
            {
                "a": read("in.csv")
                | write("mid", "csv", header=True, compression=compression, **{"partition.by": ["id"]})
            }
        )
    )
    succeed(pipeline({"a": read("mid", "csv") | write()}))
    assert sorted((row[2], *row[:2]) for row in rows()) == sorted([*ROWS, ("10", " padded ", "two\nlines")])


@pytest.mark.spark
def test_output_options():
    Path("in.csv").write_text("d,s\n2024-02-29,\n")
    options = {"quote-all": True, "quote": "'", "null-value": "NA", "date-format": "dd.MM.yy", "separator": r"\t"}
    succeed(pipeline({"a": read("in.csv", **{"infer-schema": True}) | write("out", "csv", **options)}))
    assert text_of() == "'29.02.24'\t'NA'\n"


def test_inference_looks_past_the_first_rows():
    late = "2147483648,007,2023-02-29,1.5,7\n"
    succeed(reading("a,b,c,d,e\n" + "1,1,2024-02-29,1,\n" * 20_000 + late, **{"infer-schema": True}))
    assert [str(kind) for kind in table().schema.types] == ["int64", "string", "string", "double", "int32"]


def test_the_usual_dates_are_exactly_the_real_ones():
    def is_real(*parts):
        with suppress(ValueError):
            return bool(date(*parts))
        return False

    for parts in product((1900, 1996, 2000, 2023, 2024, 2100), range(14), range(33)):
        assert bool(re.fullmatch(DATE, "{}-{:02}-{:02}".format(*parts))) == is_real(*parts)


def test_inference_says_why_dates_in_other_spellings_stay_text():
    report = succeed(reading("day;zip\n01/02/2024;01234\n1.2.2024;99999\n", **{"infer-schema": True}))
    assert report["warnings"] == [
        "in.csv: the column 'day' stays text, although values like '01/02/2024' look like dates; "
        "set date-format or timestamp-format",
    ]


@pytest.mark.parametrize("line", [2, 100, 200])
def test_a_ragged_row_is_found_in_whichever_chunk_it_lies(line, monkeypatch):
    monkeypatch.setattr("envelope_engine.fs.text_files.CHUNK_BYTES", 64)
    lines = ["a,b\n", *["1,2\n"] * 199]
    lines[line - 1] = "1,2,3\n"
    assert f"line {line}: the row has 3 fields" in fail(reading("".join(lines)))
