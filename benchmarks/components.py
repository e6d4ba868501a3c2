"""Each translator and deriver against the hand-written expression, from Parquet to Parquet in one warm JVM."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from google.protobuf import descriptor_pb2
from pyspark.sql import DataFrame, SparkSession
from timing import check_same_rows, median, print_heading, print_row, race, ratio
from whole_process import ROOT

from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.run import Run
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.choice import choose
from envelope_engine.runtime.spark.session import JvmSession
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.loading.pipelines import read_pipeline
from envelope_engine.spec.model.manifests import PIPELINE_KIND, Manifest
from envelope_engine.spec.model.pipeline import Surroundings

sys.path.append(str(ROOT / "tests"))

from support.schema_registry import SchemaRegistry

ONE_ROW = {"deriver": {"type": "sql", "query.literal": "SELECT 1"}, "print.data.enabled": True}
ROWS = 5_000_000
SCHEMA = {"type": "flat", "field.names": ["a", "b", "c"], "field.types": ["long", "string", "double"]}
AVRO = json.dumps(
    {
        "type": "record",
        "name": "r",
        "fields": [{"name": n, "type": ["null", t]} for n, t in zip("abc", SCHEMA["field.types"], strict=True)],
    }
)
TYPED = "SELECT try_cast({} AS BIGINT) a, {} b, try_cast({} AS DOUBLE) c FROM (SELECT {} p FROM t)"
DDL = "'a BIGINT, b STRING, c DOUBLE'"


@dataclass(frozen=True)
class Case:
    # The columns of the input `t`, the deriver, and the same result as a query. `o` is a second, small input.
    columns: str
    deriver: dict[str, Any]
    by_hand: str | Callable[[SparkSession], DataFrame]


def translator(message: str, by_hand: str, **options: Any) -> Case:
    return Case(
        f"{message} AS m", {"type": "translate", "field": "m", "translator": {"schema": SCHEMA} | options}, by_hand
    )


def descriptor(folder: Path) -> Path:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="r.proto", syntax="proto3")
    message = file.message_type.add(name="R")
    for number, (name, kind) in enumerate(
        zip("abc", (field.TYPE_INT64, field.TYPE_STRING, field.TYPE_DOUBLE), strict=True)
    ):
        message.field.add(name=name, number=number + 1, type=kind)
    (folder / "r.desc").write_bytes(descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString())
    return folder / "r.desc"


def cases(folder: Path) -> dict[str, Case]:
    proto = descriptor(folder)
    proto_bytes = f"X'{proto.read_bytes().hex()}'"
    defaults = "map('emit.default.values', 'true')"
    rules = {
        "n": {"type": "range", "fields": ["a"], "range": [0, 1000]},
        "r": {"type": "regex", "fields": ["b"], "regex": "k1.*"},
    }
    pivot = {
        "step.name": "t",
        "entity.key.field.names": ["g"],
        "pivot": {"key.field.name": "k", "value.field.name": "c"},
    }
    return {
        "delimited": translator(
            "concat_ws(',', a, b, c)",
            TYPED.format("p[0]", "p[1]", "p[2]", "split(m, ',')"),
            type="delimited",
            delimiter=",",
        ),
        "kvp": translator(
            "concat('a=', a, ';b=', b, ';c=', c)",
            TYPED.format("p.a", "p.b", "p.c", "str_to_map(m, ';', '=')"),
            type="kvp",
            delimiter={"kvp": ";", "field": "="},
        ),
        "json": translator(
            "to_json(struct(a, b, c))", f"SELECT p.* FROM (SELECT from_json(m, {DDL}) p FROM t)", type="json"
        ),
        "avro": translator(
            f"to_avro(struct(a, b, c), '{AVRO}')",
            f"SELECT p.* FROM (SELECT from_avro(m, '{AVRO}', map()) p FROM t)",
            type="avro",
        ),
        "protobuf": translator(
            f"to_protobuf(struct(a, b, c), 'R', {proto_bytes}, map())",
            f"SELECT p.* FROM (SELECT from_protobuf(m, 'R', {proto_bytes}, {defaults}) p FROM t)",
            type="protobuf",
            schema={"type": "protobuf", "descriptor.filepath": str(proto)},
        ),
        "raw": Case(
            "b AS m", {"type": "translate", "field": "m", "translator.type": "raw"}, "SELECT m AS value FROM t"
        ),
        "sql": Case(
            "a, b, c", {"type": "sql", "query.literal": "SELECT a + 1 AS a, b FROM t"}, "SELECT a + 1 AS a, b FROM t"
        ),
        "passthrough": Case("a, b, c", {"type": "passthrough"}, "SELECT * FROM t"),
        "select": Case("a, b, c", {"type": "select", "exclude-fields": ["b"]}, "SELECT a, c FROM t"),
        "distinct": Case("b, c", {"type": "distinct"}, "SELECT DISTINCT * FROM t"),
        "in-list": Case(
            "a, b, c",
            {"type": "in-list", "field": "b", "values.literal": ["k1", "k2"]},
            "SELECT * FROM t WHERE b IN ('k1', 'k2')",
        ),
        "hash": Case("a, b, c", {"type": "hash"}, "SELECT *, md5(concat(a, b, c)) AS hash FROM t"),
        "latest": Case(
            "a, b, c",
            {"type": "latest", "key-fields": ["b"], "timestamp-field": "a"},
            "SELECT a, b, c FROM (SELECT *, row_number() OVER (PARTITION BY b ORDER BY a DESC) r FROM t) WHERE r = 1",
        ),
        "exclude": Case(
            "a, b, c",
            {"type": "exclude", "compare": "t", "with": "o", "field.names": ["b"]},
            "SELECT * FROM t ANTI JOIN o USING (b)",
        ),
        "nest": Case(
            "a % 1000 AS n, 1 AS one",
            {"type": "nest", "nest": {"into": "o", "from": "t"}, "key.field.names": ["n"], "nested.field.name": "ts"},
            "SELECT o.*, ts FROM o LEFT JOIN (SELECT n, collect_list(struct(*)) ts FROM t GROUP BY n) USING (n)",
        ),
        "pivot": Case(
            "a DIV 5 AS g, string(a % 5) AS k, c",
            {"type": "pivot"} | pivot,
            lambda spark: spark.table("t").groupBy("g").pivot("k").agg({"c": "first"}),
        ),
        "parse-json": Case(
            "to_json(struct(a, b, c)) AS m",
            {"type": "parse-json", "field": "m", "schema": SCHEMA},
            f"SELECT p.* FROM (SELECT from_json(m, {DDL}) p FROM t)",
        ),
        "dq": Case(
            "a, b, c",
            {"type": "dq", "scope": "row", "rules": rules},
            "SELECT *, map('n', a BETWEEN 0 AND 1000, 'r', b RLIKE '^k1.*$') AS results FROM t",
        ),
    }


def run_ours(folder: Path, case: Case) -> None:
    inputs = ["t", "o"] if case.deriver["type"] in ("exclude", "nest") else ["t"]
    steps = {
        name: {"input": {"type": "filesystem", "format": "parquet", "path": str(folder / name)}} for name in inputs
    }
    output = {"type": "filesystem", "format": "parquet", "path": str(folder / "ours")}
    steps["result"] = {
        "dependencies": inputs,
        "deriver": case.deriver,
        "planner": {"type": "overwrite"},
        "output": output,
    }
    pipeline = read_pipeline(Manifest(PIPELINE_KIND, "bench", {"steps": steps}), Surroundings({}), Redactor())
    recorder = Recorder(uuid4().hex, Redactor())
    Run(pipeline, choose(pipeline, "spark"), recorder, print, lambda: None, None, finish_earlier=None).to_the_end()
    if error := recorder.snapshot().error:
        raise SystemExit(error)


def run_by_hand(spark: SparkSession, folder: Path, case: Case) -> None:
    for name in ("t", "o"):
        spark.read.parquet(str(folder / name)).createOrReplaceTempView(name)
    rows = spark.sql(case.by_hand) if isinstance(case.by_hand, str) else case.by_hand(spark)
    rows.write.mode("overwrite").parquet(str(folder / "by_hand"))


def base_rows() -> DataFrame:
    session = JvmSession(
        read_pipeline(Manifest(PIPELINE_KIND, "bench", {"steps": {"a": ONE_ROW}}), Surroundings({}), Redactor()),
        Storage(),
    )
    session.load_connector("avro")
    session.load_connector("protobuf")
    return session.spark.range(ROWS).selectExpr(
        "id AS a", "concat('k', pmod(hash(id), 50000)) AS b", "pmod(hash(id, 1), 400) / 4 AS c"
    )


def framed_avro(folder: Path) -> None:
    """The same records with and without a schema registry's header, both through the `avro` translator."""
    base, record = base_rows(), json.loads(AVRO)
    earlier = json.dumps(record | {"fields": record["fields"][::-1]})
    bare = f"to_avro(struct(a, b, c), '{AVRO}')"
    print_heading("Writers' schemas", "Bare", "Framed", "Framed over bare")
    with SchemaRegistry(folder) as registry:
        first, second = (
            f"X'{registry.avro(json.loads(schema), {})[0][:5].hex()}' || to_avro(struct(a, b, c), '{schema}')"
            for schema in (AVRO, earlier)
        )
        for label, message in (("One", first), ("Two, in turn", f"if(a % 2 = 0, {first}, {second})")):
            rivals = {}
            for name, written, more in (("bare", bare, {}), ("framed", message, {"registry.url": registry.url})):
                case = translator(written, "", type="avro", **more)
                base.selectExpr(case.columns).write.mode("overwrite").parquet(str(folder / name / "t"))
                rivals[name] = partial(run_ours, folder / name, case)
            without, framed = (seconds[1:] for seconds in race(rivals, rounds=4).values())
            check_same_rows(folder / "framed/ours", folder / "bare/ours")
            print_row(label, median(without), median(framed), ratio(framed, without))


def components(folder: Path, only: list[str]) -> None:
    base = base_rows()
    spark = base.sparkSession
    spark.range(1000).selectExpr("id AS n", "concat('k', id) AS b").write.parquet(str(folder / "o"))
    print_heading("Component", "By hand", "Ours", "Ours over by hand")
    for name, case in cases(folder).items():
        if only and name not in only:
            continue
        base.createOrReplaceTempView("base")
        spark.sql(f"SELECT {case.columns} FROM base").write.mode("overwrite").parquet(str(folder / "t"))
        rivals = {"by hand": partial(run_by_hand, spark, folder, case), "ours": partial(run_ours, folder, case)}
        # The first round warms the JIT.
        by_hand, ours = (seconds[1:] for seconds in race(rivals, rounds=4).values())
        check_same_rows(folder / "ours", folder / "by_hand")
        print_row(f"`{name}`", median(by_hand), median(ours), ratio(ours, by_hand))
