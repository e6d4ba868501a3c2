"""Every file format and option on the allow-list reads and writes the same on both runtimes."""

import itertools
import json
import random
import struct
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.runtime.native import damage, text_lines
from envelope_engine.runtime.native.database import QueryFailed
from envelope_engine.runtime.native.sql.patterns import portable
from envelope_engine.spec.model.metric_kinds import METRIC_KINDS
from envelope_engine.spec.options.registry import BUILT_IN
from support import file_cases
from support.metric_oracle import PARAMS
from support.parity import STRINGS, comparable, file_set, hostile_table, native_session
from support.pipelines import fail, flat, metric, pipeline, read, rows, run, sql, succeed, table, text_of, write
from support.soak import short_and_long

pytestmark = pytest.mark.spark
SEPARATORS = sorted(BUILT_IN["output"]["filesystem"].native["separator"])


def on_both(steps, result=lambda: comparable(table())):
    outcomes = []
    for runtime in ("spark", "native"):
        succeed(pipeline(steps), runtime=runtime)
        outcomes.append(result())
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


def test_parquet_passes_through_whole():
    odd_names = hostile_table().rename_columns({"s": "a b.c", "i": "É", "l": "1", "k": "select"})
    pq.write_table(odd_names, "in é.parquet")
    assert on_both({"a": read("in é.parquet") | write()}) == comparable(odd_names)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view()])
def test_parquet_text_in_arrows_other_layouts(kind):
    values = ["é", None, "", " 12 ", "longer than twelve bytes"]
    pq.write_table(pa.table({"s": pa.array(values, kind)}), "in.parquet")
    assert on_both({"a": read("in.parquet") | write()}) == comparable(pa.table({"s": values}))


def test_parquet_in_the_calendar_of_spark_2_keeps_its_dates():
    old = {"spark.conf.spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}
    succeed(pipeline({"a": sql("SELECT DATE '0001-01-01' AS since") | write("old")}, application=old))
    report = succeed(
        pipeline({"a": read("old", "parquet"), "b": sql("SELECT CAST(since AS STRING) AS s FROM a", "a") | write()})
    )
    assert "the calendar of Spark 2" in report["runtimeReason"]
    assert table().to_pylist() == [{"s": "0001-01-01"}]


def test_a_folder_of_parquet_files():
    Path("in").mkdir()
    for name in ("a.parquet", "no-extension", "_hidden"):
        pq.write_table(hostile_table(), f"in/{name}")
    assert len(on_both({"a": read("in", "parquet") | write()})[2]) == 2 * len(hostile_table())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"escape": "\\"},
        {"escape": "\\", "quote-all": True},
        *({"separator": each, "header": True} for each in SEPARATORS),
    ],
)
def test_csv_is_written_byte_for_byte(options):
    pq.write_table(hostile_table().rename_columns({"i": 'a "b", c'}), "in.parquet")
    on_both({"a": read("in.parquet") | write(file_format="csv", **options)}, text_of)


@pytest.mark.parametrize("column", ["s", "i"])
def test_a_single_csv_column_keeps_its_null_rows(column):
    pq.write_table(hostile_table().select([column]), "in.parquet")
    on_both({"a": read("in.parquet") | write(file_format="csv", header=True)}, text_of)
    succeed(pipeline({"a": read("out", "csv") | write("back")}))
    assert len(table("back")) == len(hostile_table())


def test_json_is_written_byte_for_byte():
    pq.write_table(hostile_table(), "in.parquet")
    on_both({"a": read("in.parquet") | write(file_format="json")}, text_of)


def test_random_doubles_are_spelled_alike():
    chance = random.Random(2)
    values = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(5000)]
    values += [chance.random() * 10 ** chance.randint(-30, 15) for _ in range(20_000)]
    values += [float(f"{digits}e{power}") for digits in (1, 2, 5, 15, 999) for power in range(-307, 306)]
    values += [2.0**power for power in range(-23, 53)]
    pq.write_table(pa.table({"d": [v for v in values if 2.0**-1022 <= abs(v) < 2**53 or abs(v) > 1e27]}), "in.parquet")
    on_both({"a": read("in.parquet") | write(file_format="csv")}, text_of)


@pytest.mark.parametrize("file_format", ["parquet", "csv", "json"])
def test_no_rows_still_give_a_readable_file(file_format):
    options = {"header": True} if file_format == "csv" else {}
    steps = {
        "a": sql("SELECT 1 AS n"),
        "b": sql("SELECT * FROM a WHERE n > 1", "a") | write("out", file_format, **options),
    }
    expected = {"parquet": (["n"], ["int32"], []), "csv": "n\n", "json": ""}[file_format]
    assert on_both(steps, (lambda: comparable(table())) if file_format == "parquet" else text_of) == expected


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_sorted_rows_stay_sorted_across_batches(file_format):
    numbers = random.Random(3).sample(range(100_000), 100_000)
    pq.write_table(pa.table({"n": numbers}), "in.parquet", row_group_size=10_000)
    steps = {"a": read("in.parquet"), "b": sql("SELECT n FROM a ORDER BY n", "a") | write("out", file_format)}
    found = on_both(
        steps, lambda: table()["n"].to_pylist() if file_format == "parquet" else list(map(int, text_of().split()))
    )
    assert found == sorted(numbers)


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("options", [{}, {"header": False}, {"keep-empty-rows": True}, {"infer-schema": True}])
@pytest.mark.spark_cases(6)
def test_csv_is_read_the_same(separator, options):
    text = '\ufeffa~"b ""c"""~d\r\n1~~" x "\r\n\r\n~~\r\n-2~""~"q""\\"\r\n 3 ~"é~😀"~5" disk\r\n4~\\N~#\x00\r\n'
    Path("in.csv").write_bytes(text.replace("~", separator).encode())
    on_both({"a": read("in.csv", separator=separator, **options) | write()})


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ('\ufeff"a", b\t\n # \\N \n \n\'é😀\x0b\x85\u2028\nNULL\n"', True),
        ("", True),
        ("a\n\nb\n", False),
        ("\na", False),
        ("a\r\nb\rc\n", False),
        ("a\x01b\n\x00\n", False),
    ],
)
def test_lines_of_text(text, is_plain):
    Path("in.txt").write_bytes(text.encode())
    Path("more.txt").write_text("last\n")
    assert text_lines.are_plain(file_set("in.txt").paths) == is_plain
    lines = [*text.removeprefix("\ufeff").encode().splitlines(), b"last"]
    assert on_both({"a": read("*.txt", "text") | write()}) == comparable(
        pa.table({"value": [line.decode() for line in lines]})
    )


def test_lines_of_text_in_partitions():
    for day in (1, 2):
        Path(f"in/day={day}").mkdir(parents=True)
        Path(f"in/day={day}/a.txt").write_text(f"of {day}\n")
    assert on_both({"a": read("in", "text") | write()}, lambda: sorted(rows())) == [("of 1", 1), ("of 2", 2)]


@pytest.mark.soak
def test_csv_values_may_span_lines_in_a_large_file():
    Path("in.csv").write_text("n,text\n" + "".join(f'{n},"one\n{n},two{" " * 200}"\n' for n in range(60_000)))
    assert len(on_both({"a": read("in.csv") | write()})[2]) == 60_000


TYPED = {
    "byte": ["127", "-128", "+1"],
    "short": ["32767", " 007 ", ""],
    "int": ["-2147483648", "0", " "],
    "long": ["9223372036854775807", "-0", "1"],
    "double": ["-0.0", ".5e-3", "-Inf", "NaN", "5.", "1e999", "4.9e-324", "0.30000000000000004", "+Infinity"],
    "decimal(5,2)": ["999.99", "-.5", "1.500", "+1", "2."],
    "decimal": ["9999999999", "1.0", "-0"],
    "boolean": ["TRUE", " false", "True"],
    "date": ["2024-02-29", "1-1-1".rjust(8, "0"), "1582-10-10", "2024-03-01 00:00:00", "2024-03-01T00:00Z"],
    "timestamp": [
        *("2024-03-31T01:30:00Z", "2024-03-31 2:30", "1969-12-31 23:59:59.9999999", "2024-1-5", "1500-01-01 00:00:00"),
        *(
            "2024-01-01T00:00:00+05:30",
            "2024-01-01T00:00:00.5-0800",
            "2024-01-01 00:00:00 UTC",
            "2024-01-01T10:00:00+01",
        ),
    ],
}
MISFITS = {
    "byte": ["128"],
    "int": ["2147483648", "1.0", "\u00a01", "1e2", "+-1", "1 2", ".1", "\x011"],
    "double": ["12D", "0x10", "0X1p3", "1.2.3", "1_0", "-.e1", "-nan", "1 000"],
    "decimal(5,2)": ["1000", "1.005", "1e2"],
    "boolean": ["yes"],
    "date": ["2023-02-29", "2024", "2024-01-01 10:00"],
    "timestamp": ["05:58:20", "2024-01-01 24:00:00", "2024-01-01 23:59:60", "2024-01-01 10:00:00+19:00"],
}


def test_csv_schemas_give_the_same_values():
    lines = (",".join(values[row % len(values)] for values in TYPED.values()) for row in range(9))
    Path("in.csv").write_text("\n".join(lines))
    on_both(
        {"a": read("in.csv", header=False, schema=flat(**{f"c{i}": kind for i, kind in enumerate(TYPED)})) | write()}
    )


@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind, values in MISFITS.items() for value in values])
@pytest.mark.spark_cases(10)
def test_csv_schemas_refuse_the_same_values(kind, value):
    Path("in.csv").write_text(f"v,w\n{value},x\n")
    document = pipeline({"a": read("in.csv", schema=flat(v=kind, w="string")) | write()})
    assert fail(document, runtime="native") == fail(document, runtime="spark")


@pytest.mark.soak
def test_csv_inference_gives_the_same_types():
    columns = [
        *TYPED.values(),
        *MISFITS.values(),
        ["1", "2147483648"],
        ["1" * 20, "1"],
        ["1" * 39],
        ["1.5", "1" * 17],
        [""],
    ]
    Path("in.csv").write_text("\n".join(",".join(values[row % len(values)] for values in columns) for row in range(9)))
    on_both({"a": read("in.csv", header=False, **{"infer-schema": True}) | write()})


@pytest.mark.parametrize("schema", [None, flat(n="int", x="double", absent="long", Z="boolean", s="string")])
def test_json_is_read_the_same(schema):
    records = [
        {"s": 'é"\\\n\x00', "n": -1, "x": 1, "Z": True, "when": "2020-01-02", "none": None, "a.b": ""},
        {"n": 2147483647, "x": 1e-320, "when": "2020-01-02 10:00:00", "s": "😀"},
        {},
    ]
    Path("in.json").write_text("\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in records))
    on_both({"a": read("in.json", **({"schema": schema} if schema else {})) | write()})


@pytest.mark.parametrize(
    "last",
    [
        '{"n": 2, "o": null}',
        '{"n": 1.5}',
        '{"new": true}',
        '{"o": {"l": ["x"]}}',
        '{"o": {"l": [], "new": 1}}',
    ],
)
def test_a_key_or_a_type_that_comes_late_in_json_is_found(monkeypatch, last):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 64)
    Path("in.json").write_text('{"n": 1, "o": {"l": [null]}}\n' * 40 + last)
    on_both({"a": read("in.json") | write()})


@pytest.mark.parametrize(
    "last",
    [
        *('{"n": "1"}', '{"n": 1, "n": 2}', '{"n": 1,}', '{"n": 01}', '{"n": 1}{"n": 2}', '{"n": -0}', '{"x": -0}'),
        *('{"n": 9223372036854775808}', '{"x": 12345678901234567890}', '{"x": NaN}', '{"s": "\\ud83d"}'),
    ],
)
def test_odd_json_that_comes_late_is_left_to_spark(monkeypatch, last):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 64)
    Path("in.json").write_text('{"n": 1, "x": 0.5, "s": ""}\n' * 80 + last)
    assert run(pipeline({"a": read("in.json") | write()}), runtime="native")["status"] == "Failed"


@pytest.mark.parametrize(
    "text", ['{"a": 1}\n{"a": "x"}', '{"a": {}}', '{"a": 12345678901234567890}', '[{"a": 1}]', '{"a": 1, "A": 2}']
)
def test_other_json_is_left_to_spark(text):
    Path("in.json").write_text(text)
    assert "allow-list" in fail(pipeline({"a": read("in.json") | write()}), runtime="native", code=2)


@pytest.mark.timeout(400)
@short_and_long("cases", 25, 180)
def test_generated_files_agree(tmp_path, cases):
    found = file_cases.compare(cases, seed=1, folder=tmp_path)
    assert not found.differences, "\n".join(found.differences)
    assert found.proven == set(file_cases.WRITERS)
    assert found.outcomes["whole, equal"] > 3 * found.outcomes["whole, refused or left to Spark"], found.fallbacks


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "data_page_version": "2.0"}])
@pytest.mark.spark_cases(1)
def test_damage_that_changes_rows_is_noticed_in_a_file_too_large_to_decode_twice(monkeypatch, options):
    """Each byte is changed in turn. Where Arrow refuses the file, no other rows may come of it."""
    monkeypatch.setattr(damage, "DECODED_TWICE_BYTES", 0)
    table = pa.table({"s": [None if n % 5 == 1 else "abc"[n % 3] * 3 for n in range(40)]})
    pq.write_table(table, "whole.parquet", store_schema=False, compression="none", **options)
    whole, wrong = Path("whole.parquet").read_bytes(), []
    with closing(native_session()) as session:
        for at, mask in itertools.product(range(len(whole)), (2, 255)):
            Path("in.parquet").write_bytes(whole[:at] + bytes([whole[at] ^ mask]) + whole[at + 1 :])
            with suppress(NeedsSpark, QueryFailed):
                found = session.files.read("parquet", file_set("in.parquet"), None, {}).collect()
                try:
                    pq.ParquetFile("in.parquet").read()
                except (OSError, pa.ArrowException):
                    wrong += [(at, mask)] * ([row[0] for row in found] != table["s"].to_pylist())
    assert wrong == []


def test_a_shared_step_gives_the_same_rows():
    pq.write_table(hostile_table(), "in.parquet")
    steps = {
        "a": read("in.parquet"),
        "b": sql("SELECT s, COUNT(*) AS n, MAX(ts) AS t FROM a GROUP BY s", "a") | write("b"),
    }
    on_both(steps | {"c": sql("SELECT x.s, y.t FROM b x JOIN b y ON x.n = y.n", "b") | write()})


@pytest.mark.soak
@pytest.mark.parametrize("names", [["d", "s", "l", "m", "tiny"], ["r", "n", "f", "b", "ds", "day", "ts"]])
def test_metrics_agree_on_every_type(names):
    pq.write_table(hostile_table(), "in.parquet")
    kinds = {
        kind: PARAMS.get(kind, {})
        for kind in METRIC_KINDS
        if METRIC_KINDS[kind].columns and "reference_step" not in METRIC_KINDS[kind].required
    }
    metrics = [
        metric(
            f"{kind} {name}",
            kind,
            "a",
            *[name, "f"][: max(1, METRIC_KINDS[kind].columns)],
            keys=["d", "s"] * (name == "s"),
            **params,
        )
        for kind, params in sorted(kinds.items())
        for name in names
        if "DECIMAL" not in kind or name in ("l", "m")
    ]
    metrics.append(metric("custom", "CUSTOM_SQL", "a", expression="count_if(k > 1) / count(*)"))
    document = pipeline({"a": read("in.parquet")}, quality={"metrics": metrics})
    spark, native = (succeed(document, runtime=runtime, day="2025-01-01") for runtime in ("spark", "native"))
    assert native["metrics"].keys() == spark["metrics"].keys()
    for name, value in spark["metrics"].items():
        assert native["metrics"][name] == (value and pytest.approx(value, rel=0.05 if "APPROX" in name else 1e-9)), name
    assert native["metricDetails"] == spark["metricDetails"]


@pytest.mark.soak
def test_usual_spellings_skip_the_checks_and_give_the_same_values():
    types = {"i": "int", "l": "long", "d": "double", "b": "boolean", "day": "date", "t": "timestamp", "s": "string"}
    usual = [
        '1999999999,-999999999999999999,-0,TRUE,2000-02-29,2024-03-31T01:30:00.123456Z,"a,b"',
        '"-1","",1.5e-99,"False",1582-10-10,1969-12-31 23:59:59,',
    ]
    unusual = " 1, 1, 1, true, 2024-1-1, 2024-1-1 1:00,x"
    for options in ({"infer-schema": True}, {"schema": flat(**types | {"l": "decimal(20,2)"})}):
        results = []
        for lines in (usual, [*usual, unusual]):
            Path("in.csv").write_text("\n".join([",".join(types), *lines]))
            results.append(on_both({"a": read("in.csv", **options) | write()}))
        (_, fast_types, fast_rows), (_, general_types, general_rows) = results
        assert fast_types == general_types
        assert set(fast_rows) < set(general_rows)


def test_regular_expressions_match_the_same_values():
    values = [
        *STRINGS,
        "123",
        "\u0661\u0662\u0663",
        "a\r",
        "a\u2028",
        "a\x85",
        "a\x0b",
        "a\u00a0",
        "a_1",
        "1-2",
        "a.b",
        "ab",
        "[a]",
        "A\n",
    ]
    patterns = [
        r"^\d+$",
        r"\w*",
        r"a\s",
        "a.",
        r"[^a-z\d]{1,2}",
        r"(?:a|A)b?|\d-\d",
        r"[\w.]+",
        r"\[a\]",
        r"(a\.)+b",
        r"[a-z ,;\|]+",
    ]
    pq.write_table(pa.table({"s": values}), "in.parquet")
    metrics = [metric(pattern, "REGEX_VALUES", "a", "s", keys=["s"], regex=pattern) for pattern in patterns]
    document = pipeline({"a": read("in.parquet")}, quality={"metrics": metrics, "sampleSize": 100})
    spark, native = (succeed(document, runtime=runtime) for runtime in ("spark", "native"))
    assert (native["metrics"], native["metricDetails"]) == (spark["metrics"], spark["metricDetails"])
    for pattern in (r"(?i)é", r"a(?=b)", r"\p{L}", r"(a*)*", "[a&&b]", "a++", "[a[b]]", r"(a)\1"):
        with pytest.raises(NeedsSpark):
            portable(pattern)


def test_keys_of_every_type_are_matched_and_sampled_alike():
    pq.write_table(hostile_table(), "in.parquet")
    pq.write_table(hostile_table(2), "known.parquet")
    names = [field.name for field in hostile_table().schema if field.type != pa.float64()]
    metrics = [metric(name, "REFERENTIAL_INTEGRITY", "a", name, keys=[name], referenceFile="b") for name in names]
    document = pipeline({"a": read("in.parquet"), "b": read("known.parquet")}, quality={"metrics": metrics})
    spark, native = (succeed(document, runtime=runtime) for runtime in ("spark", "native"))
    assert spark["metrics"]["s"] > 0
    assert (native["metrics"], native["metricDetails"]) == (spark["metrics"], spark["metricDetails"])


def test_postprocessors_write_the_same_files():
    pq.write_table(hostile_table().select(["k", "s", "d", "day"]), "in.parquet")
    configs = [
        ("enrich", {"source": "a", "metrics": ["rows"], "extra": {"by": "Zoë"}}),
        ("enrich", {"metrics": ["rows"]}),
        ("transpose_by_key", {"source": "a", "keyColumns": ["k"]}),
        ("transpose_by_column", {"source": "a", "keyColumns": ["s"], "numberOfColumns": 2}),
        ("arrange", {"source": "a", "columnOrder": ["day", "s"]}),
    ]
    written = []
    for runtime in ("spark", "native"):
        postprocessing = [
            {"mode": mode, "config": config | {"saveTo": {"fileName": f"f{n}", "path": runtime, "quoted": n == 2}}}
            for n, (mode, config) in enumerate(configs)
        ]
        quality = {"metrics": [metric("rows", "ROW_COUNT", "a")], "postprocessing": postprocessing}
        succeed(pipeline({"a": read("in.parquet")}, quality=quality), runtime=runtime)
        written.append({file.name: file.read_bytes() for file in Path(runtime).glob("f*")})
    assert (len(written[0]), written[0]) == (len(configs), written[1])


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "ISO-8859-15", "windows-1252"])
def test_each_byte_of_an_encoding_is_the_same_letter(encoding):
    letters = bytes(range(0x80, 0x100)).decode(encoding, "ignore")
    Path("in.csv").write_text("n,s\n" + "".join(f"1,a{letter}b\n" for letter in letters), encoding)
    assert len(on_both({"a": read("in.csv", encoding=encoding) | write()})[2]) == len(letters)


@pytest.mark.parametrize(("codec", "ending"), [("gzip", ".gz.parquet"), ("none", ".parquet")])
def test_parquet_is_written_with_its_codec(codec, ending):
    def written():
        [file] = Path("out").glob("part-*")
        chunk = pq.read_metadata(file).row_group(0).column(0)
        return comparable(table()), chunk.compression, "".join(file.suffixes)

    pq.write_table(hostile_table(), "in.parquet")
    assert on_both({"a": read("in.parquet") | write(compression=codec)}, written)[2] == ending


def test_settings_that_stay_native_give_the_same_partitions():
    settings = {"sql.sources.partitionOverwriteMode": "dynamic", "sql.session.timeZone": "UTC"}
    settings |= {"sql.shuffle.partitions": 3, "sql.adaptive.enabled": False, "sql.autoBroadcastJoinThreshold": -1}
    application = {f"spark.conf.spark.{key}": value for key, value in settings.items()}
    for runtime in ("spark", "native"):
        for values in ("(1, 'a'), (2, 'b')", "(3, 'b')"):
            step = sql(f"SELECT * FROM VALUES {values} AS v (n, key)") | write(runtime, **{"partition.by": ["key"]})
            succeed(pipeline({"a": step}, application=application), runtime=runtime)
        stored = {folder.name: rows(str(folder)) for folder in Path(runtime).glob("key=*")}
        assert stored == {"key=a": [(1,)], "key=b": [(3,)]}


def test_times_as_pandas_saves_them():
    times = pd.to_datetime(["1969-12-31 23:59:59.999999", None])
    frame = pd.DataFrame({"part": [1, 2], "plain": times, "zoned": times.tz_localize("Europe/Rome")})
    frame.to_parquet("in", partition_cols=["part"])
    assert on_both({"a": read("in", "parquet") | write()})[1:] == (
        ["timestamp[us]", "timestamp[us, tz=UTC]", "int32"],
        [("-1", "-3600000001", "1"), ("None", "None", "2")],
    )
    pd.DataFrame({"at": pd.to_datetime([1])}).to_parquet("finer.parquet")
    assert "finer.parquet: a time in 'at' is finer" in fail(pipeline({"a": read("finer.parquet") | write()}))
