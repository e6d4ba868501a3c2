"""Every component, option and DataFrame call that can run natively has a case here, which both runtimes must agree on.

The metrics' case, in test_file_parity.py, is made from the allow-list itself.
"""

import itertools
import json
import logging
import re
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import types as T

from envelope_engine.runtime import allow_list
from envelope_engine.runtime.expressions import F, Window
from envelope_engine.runtime.native import frames, functions
from envelope_engine.sdk.conversion import convert
from envelope_engine.spec.options.base import Model
from envelope_engine.spec.options.registry import BUILT_IN, Options
from envelope_engine.transforms.planners import records
from support import component_cases
from support.parity import arrow_of, comparable, file_set, hostile_table, moments, native_session, spark_session
from support.pipelines import derive, flat, loaded, pipeline, read, sql, succeed, text_of, write
from support.stores import BITEMPORAL, DELETE, HISTORY, LATEST, UPSERT, delta_rows

DELTA = {"type": "delta", "path": "table"}
ICEBERG = {"type": "iceberg", "path": "lake"}
SQLITE = {"type": "jdbc", "url": "jdbc:sqlite:data.db"}
IN_TIMESTAMPS = {"type": "timestamp"}
STAMPED = {"field.surrogate.key": "id", "field.last.updated": "at", "time.model.last.updated": IN_TIMESTAMPS}
STAMPED_AS_LIST = {"fields.last.updated": ["at"], "time.model.last.updated": {"type": "longmillis"}}
VERSIONED = {"current.flag.value.yes": "yes", "current.flag.value.no": "no", "carry.forward.when.null": True}
BY_MOMENT = {"fields.timestamp": ["moment"], "time.model.event": IN_TIMESTAMPS}
FEED = {"delete.when": "value IS NULL", "fields.sequence": ["moment"]}
KEPT, BY_KEY = {"memory.retention": "1d"}, {"incremental": {"column": "key"}}
DIALECT = {"header": True, "quote": "'", "escape": "\\", "comment": "#"}
# Late, repeated, corrected and null records, in three loads.
LOADS = [
    [(1, 20, "b"), (2, 10, "x"), (3, 10, None)],
    [(1, 10, "a"), (2, 20, "x"), (3, 20, "é"), (4, 5, "")],
    [(1, 20, "c"), (2, 30, None), (3, 20, "é")],
]


def loads(output, *planners):
    planners = ({"type": each} if isinstance(each, str) else each for each in itertools.cycle(planners))
    return [{"a": read(f"../{n}.parquet") | {"planner": next(planners), "output": output}} for n in range(len(LOADS))]


def files(file_format, separator):
    options = {"header": True, "separator": separator} if file_format == "csv" else {}
    typed = {"infer-schema": True, "keep-empty-rows": True} if separator == ";" else {}
    spelt = {"null-value": ["b", "1"], "skip-rows": 0, "decimal-separator": ",", "thousands-separator": " "}
    typed |= spelt | {"infer-schema": True} if separator == "\t" else {}
    typed |= {"schema": flat(key="int", time="long", value="string", moment="timestamp")} if separator == "|" else {}
    return [
        {"a": read("../1.parquet") | write("between", file_format, **options)},
        {"a": read("between", file_format, **options, **typed) | write("out", "json", "append")},
    ]


def by_text_and_nanos():
    texts = "date_format(moment, 'dd.MM.yyyy HH:mm') AS minute, date_format(moment, 'd/M/yyyy') AS day"
    rows = sql(f"SELECT key, value, time, 1 AS number, {texts} FROM a", "a")
    models = {
        ("minute",): {"type": "stringdatetime", "format": "dd.MM.yyyy HH:mm"},
        ("day",): {"type": "stringdate", "format": "d/M/yyyy"},
        ("time", "number"): {"type": "nanoswithseqnum"},
    }
    steps = {"a": read("../1.parquet")}
    for names, model in models.items():
        ends = {f"fields.effective.{end}": [f"{name}_{end}" for name in names] for end in ("from", "to")}
        planner = HISTORY | ends | {"fields.timestamp": list(names), "time.model.event": model}
        steps[f"by_{names[0]}"] = rows | {"planner": planner, "output": DELTA | {"path": f"table_{names[0]}"}}
    return steps


def cases(postgres):
    """Each is the steps of some runs in a row."""
    sqlite = SQLITE | {"tablename": "t"}
    query = derive("sql", "a", **{"query.file": "../query.sql", "parameter.least": "2"})
    printed = {"print.data.enabled": True, "print.data.limit": 2}
    to_log = {"planner": {"type": "append"}, "output": {"type": "log", "delimiter": "|", "level": "WARN"}}
    by_time = [LATEST | STAMPED, LATEST | STAMPED_AS_LIST | BY_MOMENT, HISTORY | STAMPED | VERSIONED]
    by_time += [HISTORY | STAMPED_AS_LIST | BY_MOMENT, BITEMPORAL | VERSIONED | BY_MOMENT]
    by_time += [BITEMPORAL | {"field.surrogate.key": "id", "time.model.system": IN_TIMESTAMPS}]
    feeds = [UPSERT | FEED | {"fields.timestamp": ["time"]}, LATEST | FEED, HISTORY | FEED, BITEMPORAL | FEED]
    snapshots = [each | {"delete.missing": True} for each in (UPSERT, LATEST, HISTORY | KEPT, BITEMPORAL | KEPT)]
    evolving = {"evolve": True}
    stamping = {"type": "append", "fields.key": ["id"], "uuid.key.enabled": True, "field.last.updated": "at"}
    typed = "SELECT 1 AS key, 1.5::real AS r, 2.5::numeric AS n, 'a\nb'::varchar(5) AS v, '' AS e, NULL::date AS d, "
    typed += "'{}'::jsonb AS j, true AS b, timestamp '2024-03-31 02:30:00.5' AS t, 'NaN'::float8 AS f, 7::int2 AS s"
    source = {key: value for key, value in postgres.items() if key not in IN_POSTGRES}
    trimmed = read("../spaced.csv", "csv", **{"header": True, "ignore-leading-ws": True, "ignore-trailing-ws": True})
    checked = read("../2.parquet") | {"checks": [{"unique": "key"}, {"not_null": "value", "quarantine": True}]}
    in_parts = {"tablename": "t", "partition.column": "key", "partition.count": 2}
    return {
        **component_cases.cases(),
        "stamps": loads(DELTA, stamping)[:1] + loads(sqlite, UPSERT | {"field.last.updated": "at"})[:2],
        "time models": [by_text_and_nanos()],
        "postgres as a source": [
            *loads(postgres, HISTORY)[:2],
            component_cases.shown({"a": {"input": source | in_parts}, "b": {"input": source | {"query": typed}}}),
            {"a": {"input": source | {"tablename": "t"} | BY_KEY} | write("out/new", "json", "append")},
        ],
        # A planner takes a feed or snapshots, so each has a load of both kinds.
        **{
            f"{feed['type']} with deletes": loads((sqlite, DELTA)[n % 2] | evolving, feed, snapshot)[:2]
            for n, (feed, snapshot) in enumerate(zip(feeds, snapshots, strict=True))
        },
        "increments": [
            {"a": read("../0.parquet", incremental=True) | {"planner": {"type": "append"}, "output": DELTA}},
            {
                "a": read("../1.parquet", incremental=True) | write("between", "csv", header=True),
                "b": {
                    "input": DELTA | BY_KEY,
                    "planner": {"type": "overwrite", "where": "time >= 10"},
                    "output": sqlite,
                },
                "tidy": {"type": "task", "class": "compact", "table": DELTA, "retention": "1d"},
            },
            {
                "a": read("between", "csv", incremental=True, **{"merge-by-name": True}) | write("out", "json"),
                "b": {"input": DELTA | BY_KEY},
                "c": {"input": sqlite | BY_KEY, "planner": {"type": "append"}, "output": DELTA},
            },
        ],
        **{f"csv {each}": files("csv", each) for each in ",;\t|"},
        "checks": [component_cases.shown({"a": checked, "b": sql("SELECT * FROM a_errored", "a_errored")})],
        "csv dialect": [component_cases.shown({"a": read("../dialect.csv", "csv", **DIALECT), "b": trimmed})],
        **{each: files(each, None) for each in ("json", "parquet")},
        "queries": [{"a": read("../1.parquet"), "b": query | printed, "c": sql("SELECT * FROM b", "b") | to_log}],
        "delta": [
            *loads(DELTA, "append", UPSERT, DELETE),
            {"a": {"input": DELTA | {"version": 1}} | write("out", "json")},
        ],
        "iceberg": [
            *loads(ICEBERG | evolving | {"partition.by": ["key"]}, "append")[:2],
            {"a": {"input": ICEBERG | BY_KEY} | write("out", "json", "append")},
        ],
        "sqlite": [
            *loads(sqlite, "overwrite", UPSERT, "append"),
            {"a": {"input": sqlite} | write("out", "json")},
            {"a": {"input": SQLITE | {"query": "SELECT max(key) AS k FROM t"}} | write("out", "json", "append")},
        ],
        "postgres by key": loads(postgres, UPSERT, DELETE, UPSERT),
        "postgres in bulk": loads(postgres, "append", "overwrite", "append"),
        **{f"{each['type']} {n}": loads((DELTA, sqlite)[n % 2], each) for n, each in enumerate(by_time)},
    }


EVENTS = {"type": "output", "log-all-events": True, "output": write("events", "json")["output"]}
LOGGED = {"event-handlers": [{"type": "log", "log-all-events": True}, EVENTS]}
ANY_POSTGRES = {"type": "jdbc", "url": "jdbc:postgresql://127.0.0.1/x", "username": "u", "password": "secret-word"}
IN_POSTGRES = {"tablename": "t", "staging.schema": "work"}


def entries_used(model):
    owner = (model.kind, model.type) if isinstance(model, Options) else "step"
    yield (owner,)
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        for part in value.values() if isinstance(value, dict) else [value]:
            yield from entries_used(part) if isinstance(part, Model) else ()
        if value != field.get_default(call_default_factory=True):
            yield from [(owner, name), (owner, name, repr(value))]


def traced(url):
    handler = {"type": "openlineage", "url": url, "endpoint": "in", "api-key": "t0ken", "namespace": "shop"}
    steps = {
        "a": read("in.parquet") | {"checks": [{"rows": {"min": 1}}, {"unique": ["k"], "blocking": False}]},
        "b": sql("SELECT * FROM a WHERE b", "a") | write(),
    }
    return pipeline(steps, application={"event-handlers": [handler | {"log-all-events": True}]})


def test_everything_on_the_allow_list_has_a_case():
    used = set()
    for steps in itertools.chain(*cases(ANY_POSTGRES | IN_POSTGRES).values()):
        spec = loaded(pipeline(steps, application=LOGGED)).spec
        for model in (*spec.steps.values(), *spec.application.event_handlers):
            used.update(entries_used(model))
    [lineage] = loaded(traced("http://lineage.example.com")).spec.application.event_handlers
    used.update(entries_used(lineage))
    # The separator's default is written too, and no other value stands for it.
    used.add((("output", "filesystem"), "separator", repr(",")))
    # Validation refuses these.
    used |= {(("rule", name), "quarantine") for name in ("count", "checkschema")}
    declared = {(kind, name): entry.native for kind in BUILT_IN for name, entry in BUILT_IN[kind].items()}
    native = {owner: options for owner, options in declared.items() if options is not None}
    for owner, options in (native | {"step": allow_list.DATA_STEP}).items():
        wanted = {(owner,), *((owner, name) for name in options)}
        wanted |= {(owner, name, repr(value)) for name, values in options.items() for value in values or ()}
        assert wanted - used == set()


def stored(postgres):
    found = [(str(folder), line) for folder in Path().glob("out/**/") for line in text_of(folder).splitlines()]
    found += [row for table in Path().glob("table*") for row in delta_rows(str(table))]
    found += {(event["event_type"], *event) for event in map(json.loads, text_of("events").splitlines())}
    if Path("data.db").exists():
        with closing(sqlite3.connect("data.db")) as connection:
            found += connection.execute("SELECT * FROM t")
    if "t" in postgres.tables():
        found += postgres("SELECT * FROM t")
        postgres("DROP TABLE t")
    varying = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\w{3} \w{3} [0-9 :]+ UTC [0-9]{4}"
    return sorted(re.sub(varying, "a UUID or now", repr(each)) for each in found)


@pytest.mark.spark
@pytest.mark.parametrize("name", cases(ANY_POSTGRES))
@pytest.mark.spark_cases(5)
def test_both_runtimes_give_the_same(name, postgres, tmp_path, monkeypatch, capsys, caplog):
    for number, rows in enumerate(LOADS):
        key, time, value = zip(*rows, strict=True)
        moment = moments(*(f"2024-03-31 01:{minute:02}:00.5" for minute in time))
        pq.write_table(pa.table({"key": key, "time": time, "value": value, "moment": moment}), f"{number}.parquet")
    Path("query.sql").write_text("SELECT * FROM a WHERE key >= ${least} ORDER BY key DESC")
    Path("dialect.csv").write_text("key,value\n# a remark\n1,'a, \\'b\\''\n2,c\n")
    Path("spaced.csv").write_text("key,value\n 1 ,  a b \n")
    component_cases.write_inputs()
    postgres("CREATE SCHEMA work")
    monkeypatch.setattr(logging.getLogger("envelope"), "handlers", [caplog.handler])
    outcomes = []
    for runtime in ("spark", "native"):
        (tmp_path / runtime).mkdir()
        monkeypatch.chdir(tmp_path / runtime)
        monkeypatch.setattr(records, "now_millis", itertools.count(10**12, 1000).__next__)
        caplog.clear()
        for steps in cases(postgres.options(**IN_POSTGRES))[name]:
            succeed(pipeline(steps, application=LOGGED), runtime=runtime, day="2026-03-01")
        printed = sorted(re.findall(r"(?s)(?:Rows|Schema) of step.*?\n\n", capsys.readouterr().out))
        outcomes.append((stored(postgres), printed, [text for text in caplog.messages if "|" in text]))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0][1:]


@pytest.mark.spark
def test_both_runtimes_report_the_same_lineage(webhook):
    pq.write_table(hostile_table(), "in.parquet")
    ends = []
    for runtime in ("spark", "native"):
        succeed(traced(webhook.url), runtime=runtime, day="2026-03-01")
        end = webhook.received[-1]
        ends.append([end["job"], end["inputs"], end["outputs"], end["run"]["facets"]["test"]])
    assert ends[0] == ends[1]
    assert all(ends[0])


def in_order():
    return Window.partitionBy("k").orderBy("id")


c, flat_type = F.col, T.StructType().add("a", T.LongType())
# By the function or the column's method that each is the case of.
VALUES = {
    "abs floor": lambda: F.floor(F.abs(c("f"))),
    "ascii substring": lambda: F.ascii(F.substring(c("s"), -1, 1)),
    "coalesce nullif lit": lambda: F.coalesce(F.nullif(c("s"), F.lit("a")), F.lit("it's\x00\\")),
    "concat concat_ws trim": lambda: F.concat(F.trim(c("n")), F.concat_ws("'", "s", c("r"))),
    "length replace": lambda: F.length(F.replace(c("s"), F.lit("a"), F.lit(""))),
    "split_part regexp_replace": lambda: F.regexp_replace(F.split_part(c("r"), F.lit("."), F.lit(1)), "[^0-9]", ""),
    "timestamp_micros unix_micros __add__ __sub__": lambda: F.timestamp_micros(F.unix_micros(c("ts")) + 2 - 1),
    "when otherwise __invert__": lambda: F.when(c("b"), 1).when(~c("b"), 2.5).otherwise(float("-inf")),
    "raise_error isNull": lambda: F.when(c("id").isNull(), F.raise_error(c("s")).cast("int")).otherwise(c("i")),
    "expr rlike": lambda: F.expr("uuid()").rlike(r"\A[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]{21}\z"),
    "date_from_unix_date __mod__": lambda: F.date_from_unix_date((F.unix_micros(c("ts")) % 99991).cast("int")),
    "col alias cast __mul__ __truediv__": lambda: (c("`f`") * 2 / 3).cast("decimal(9,2)").alias("x"),
    "try_cast": lambda: c("r").try_cast("tinyint"),
    "__eq__ __ne__ __and__ __or__": lambda: ((c("d") == 0.0) & (c("s") != "a")) | (c("day") == date(2024, 2, 29)),
    "__lt__ __le__ __gt__ __ge__": lambda: F.when(c("i") < 7, c("l") <= 0).when(c("d") > 1e300, c("m") >= 0),
    "eqNullSafe isNotNull": lambda: c("b").eqNullSafe(c("k").isNotNull()),
    "isin between contains": lambda: c("d").isin(0.0, 2.675) | c("i").between(1, 7) | c("s").contains("a"),
    "lag partitionBy over": lambda: F.lag(c("s")).over(in_order()),
    "lead desc": lambda: F.lead(c("d")).over(in_order().orderBy(c("b").desc(), F.desc("id"))),
    "row_number md5": lambda: F.md5(F.row_number().over(in_order()).cast("string")),
    "array get size getField __getitem__ struct": lambda: F.struct(
        F.get(F.array("i", "k"), 1).alias("a"), F.size(F.array("s"))
    ).getField("a"),
    "create_map to_json": lambda: F.to_json(F.create_map(F.lit("b"), c("b"), F.lit("a b"), c("k") == 1)),
    "as_printed": lambda: F.concat_ws(
        " ", *(convert(c(name), kind).cast("string") for name in "rns" for kind in (T.ByteType(), T.LongType()))
    ),
    "lower upper hex greatest": lambda: F.greatest(F.lower("s"), F.upper("n"), F.hex("l")),
    "split substring_index levenshtein": lambda: F.levenshtein(
        F.split("ds", "-", 2)[0], F.substring_index("r", ".", -1)
    ),
    "is_valid_utf8": lambda: F.is_valid_utf8("s"),
    "from_json": lambda: F.from_json(F.concat(F.lit('{"a":'), "k", F.lit("}")), flat_type, {}).cast("string"),
    "date_format try_to_timestamp timestamp_millis unix_millis": lambda: F.try_to_timestamp(
        F.date_format(F.timestamp_millis(F.unix_millis("ts")), "dd.MM.yyyy"), F.lit("d.M.yyyy")
    ),
    "last": lambda: F.last(c("s"), True).over(in_order().rowsBetween(Window.unboundedPreceding, Window.currentRow)),
}
AGGREGATES = {
    "count count_if count_distinct": lambda: F.count("s") + F.count_if(c("b")) * 100 + F.count_distinct("d") * 10_000,
    "collect_list": lambda: F.size(F.collect_list("s")),
    "min max": lambda: F.concat(F.min("s"), F.max("day").cast("string")),
    "sum avg bit_and": lambda: F.sum("m") + F.avg("i") + F.bit_and("k"),
    "stddev_pop covar_pop": lambda: F.stddev_pop("f") + F.covar_pop(c("f"), c("k").cast("double")),
    "approx_count_distinct": lambda: F.approx_count_distinct("k", 0.01),
    "percentile_approx": lambda: F.percentile_approx("id", 0.25, 10_000) + F.percentile_approx("f", 0.5, 10_000),
    "percentile_approx by counts": lambda: F.percentile_approx("id", 0.3, 10_000) + F.percentile_approx("f", 0.6, 999),
}


def others(rows):
    return rows.where(c("id") < 3).select(c("k").alias("key"), c("s").alias("text"))


CALLS = {
    "select where": lambda rows: rows.select("*", c("i").alias("again")).where(c("b")),
    "withColumn withColumns drop": lambda rows: rows.withColumn("I", c("l")).withColumns({"x": c("s")}).drop("D", "no"),
    "hint coalesce repartition": lambda rows: rows.repartition(1).coalesce(1).hint("broadcast"),
    "explode": lambda rows: rows.select("id", F.explode(F.create_map(F.lit("a"), "k")).alias("name", "value")),
    "inline": lambda rows: rows.select("id", F.inline(F.array(F.struct("k", "s")))),
    "toDF distinct": lambda rows: rows.select("k", "d").toDF("a", "b").distinct(),
    "orderBy limit": lambda rows: rows.orderBy(F.desc("d"), "id").limit(5),
    "groupBy agg": lambda rows: rows.groupBy("k", (c("i") > 1).alias("big")).agg(F.max("s").alias("s")),
    "count": lambda rows: rows.groupBy("s").count().withColumn("all", F.lit(rows.count())),
    "union unionByName": lambda rows: others(rows).unionByName(others(rows).select("text", "key")).union(others(rows)),
    "collect take": lambda rows: rows.select(F.lit(repr(others(rows).collect() + others(rows).take(9))).alias("x")),
    "isEmpty": lambda rows: rows.select(F.lit(f"{rows.isEmpty()} {rows.where(c('id') < 0).isEmpty()}").alias("x")),
    "schema columns dtypes": lambda rows: rows.select(
        F.lit(f"{rows.schema.names}{rows.columns}{rows.dtypes}").alias("x")
    ),
    **{
        f"join {how}": lambda rows, how=how: rows.join(others(rows), [c("k") == c("key"), c("s") != c("text")], how)
        for how in frames.JOINS
    },
    **{name: lambda rows, make=make: rows.select("id", make().alias("x")) for name, make in VALUES.items()},
    **{name: lambda rows, make=make: rows.agg(make().alias("x")) for name, make in AGGREGATES.items()},
}


def test_every_function_and_method_has_a_case():
    class Bare:
        pass

    plumbing = {
        "__init__",
        "__repr__",
        "__bool__",
        "__hash__",
        "__setattr__",
        "__delattr__",
        "_derived",
        "_as_it_is",
        *vars(Bare),
    }
    methods = (vars(each).items() for each in (functions.Column, frames.Frame))
    offered = {name for name, value in itertools.chain(*methods) if callable(value) or isinstance(value, property)}
    assert {*offered, *functions.FUNCTIONS} - plumbing - {word for name in CALLS for word in name.split()} == set()


@pytest.mark.spark
@pytest.mark.parametrize("name", CALLS)
def test_a_dataframe_call_gives_the_same(name):
    pq.write_table(hostile_table().append_column("id", pa.array(range(len(hostile_table())))), "in.parquet")
    found = []
    for start in (spark_session, native_session):
        with closing(start()) as session:
            rows = CALLS[name](session.files.read("parquet", file_set("in.parquet"), None, {}))
            found.append(comparable(arrow_of(session, rows), digits=12))
    assert found[0] == found[1]
    assert found[0][2]
