"""Pipelines that take each deriver, rule, translator and kind of file through its options, for both runtimes to run."""

import bz2
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from support.parity import MORE_POOLS
from support.pipelines import derive, flat, read, sql, write

LINES = ["1|é|2.5|2024-01-31 10:00:00", "2||x|", "3|a|1|31/01/2024|more", "", "4"]
PAIRS = ["id=1;name=a;at=31/01/2024", "name=;id=2;id=3", "other=1", "id=x"]
DOCUMENTS = [
    '{"id": 1, "name": "é\\n", "price": 2.5}',
    '{"id": "x"}',
    '{"ID": 3}',
    '{"id": 4, "name":',
    "words",
    "",
    "{}",
]
EVENTS = [
    {"id": 1, "user": {"name": "a", "tags": ["x", None]}, "items": [{"sku": 1, "price": 2}, {"price": 2.55}]},
    {"id": 2, "user": None, "items": [], "day": "2024-02-29", "none": None, "at": "2024-02-29T10:00:00.5Z"},
]
ODD_KEYS = ["plain", "a b", "é/ü", "50%", "a=b:c", "x+y", "NULL", "", None, "q'\"#"]


def write_inputs():
    """Beside the folder in which the pipelines run."""
    for name, lines in {"lines": LINES, "pairs": PAIRS, "documents": DOCUMENTS}.items():
        Path(f"{name}.txt").write_text("\r\n".join(lines), encoding="utf-8")
    Path("events.json.bz2").write_bytes(bz2.compress("\n".join(map(json.dumps, EVENTS)).encode()))
    Path("array.json").write_text(json.dumps(EVENTS, indent=2))
    Path("days.csv.gz").write_bytes(gzip.compress(b"day,at,n\n31.01.2024,1/2/24 3:04 PM,-\n,,+oo\n"))
    Path("latin.csv").write_bytes("name,n\ncafé €,1\n".encode("cp1252"))
    Path("loose.csv").write_text("id,n\n1,x\n2,3\n")
    columns = {name: pa.array([*usual, None] * 3, kind)[:5] for name, (usual, _, kind) in MORE_POOLS.items()}
    pq.write_table(pa.table(columns), "nested.parquet")
    pq.write_table(pa.table({"n": range(len(ODD_KEYS)), "key": ODD_KEYS}), "keys.parquet")
    Path("differing").mkdir()
    pq.write_table(pa.table({"b": [1], "a": ["x"]}), "differing/1.parquet")
    pq.write_table(pa.table({"c": [2.5], "a": ["y"]}), "differing/2.parquet")


def shown(steps, *hidden):
    """Each step's rows and types go where a test compares them."""
    return {
        name: step if name in hidden or "output" in step else step | write(f"out/{name}", "json") | SCHEMA
        for name, step in steps.items()
    }


SCHEMA = {"print.schema.enabled": True}
SOURCES = {"a": read("../1.parquet"), "b": read("../2.parquet")}
BY_KEY = {"field.names": ["key"]}


def derivers():
    pivot = {"step.name": "a", "entity.key.field.names": ["key"], "pivot.key.field.name": "time"}
    pivot |= {"pivot.value.field.name": "value"}
    reference = {"values.reference.step": "b", "values.reference.field": "time", "values.reference.batch-size": 5}
    nest = {"nest.into": "a", "nest.from": "b", "key.field.names": ["key"], "nested.field.name": "later"}
    hashing = {"hash-field": "h", "delimiter": "|", "null-string": "-"}
    steps = {
        "both": derive("passthrough", "a", "b") | {"cache.enabled": True, "cache.storage.level": "DISK_ONLY"},
        "some": derive("select", "a", step="a", **{"include-fields": ["VALUE", "key"]}) | {"hint.small": True},
        "rest": derive("select", "both", **{"exclude-fields": ["value", "key"]}) | {"coalesce.partitions": 1},
        "once": derive("distinct", "rest", step="rest")
        | {"repartition.partitions": 1, "repartition.columns": ["time"]},
        "hashed": derive("hash", "b", step="b", **hashing, **{"exclude-fields": ["time"]}),
        "hashed_too": derive("hash", "a", **{"include-fields": ["moment"]}),
        "newest": derive("latest", "both", step="both", **{"key-fields": ["key"], "timestamp-field": "moment"}),
        "listed": derive("in-list", "a", step="a", field="key", **{"values.literal": [1, 4]}),
        "referred": derive("in-list", "a", "b", step="a", field="time", **reference),
        "wide": derive("pivot", "a", **pivot),
        "fixed": derive("pivot", "a", **pivot, **{"pivot.keys.source": "static", "pivot.keys.list": ["20", "7"]}),
        "nested": derive("nest", "a", "b", **nest),
        "new": derive("exclude", "a", "b", compare="a", **{"with": "b"}, **BY_KEY),
        **{
            f"j_{how}": derive("join", "a", "b", how=how, **BY_KEY)
            for how in ("inner", "right_outer", "outer", "leftanti")
        },
    }
    return shown(SOURCES | steps, *SOURCES)


def rules():
    row = {
        "known": {"type": "checknulls", "fields": ["value"]},
        "listed": {"type": "enum", "fields": ["value"], "values": ["É", "c"], "case-sensitive": False},
        "numbered": {"type": "enum", "fields": ["key"], "values": [1, 2.5], "fieldtype": "decimal"},
        "within": {"type": "range", "fields": ["time"], "range": [0, 25], "fieldtype": "int", "ignore-nulls": True},
        "plain": {"type": "regex", "fields": ["value"], "regex": "[a-z]+|\\d"},
    }
    whole = {
        "three": {"type": "count", "expected.literal": 3},
        "as_many": {"type": "count", "expected.dependency": "size"},
        "has_key": {"type": "checkschema", "schema": flat(key="long"), "exactmatch": True},
    }
    strict = {name: rule | {"quarantine": True} for name, rule in row.items()}
    steps = {
        "size": sql("SELECT count(*) FROM a", "a"),
        "judged": derive("dq", "b", scope="row", rules=row, resultsfield="passes"),
        "whole": derive("dq", "b", "size", dataset="b", scope="dataset", rules=whole),
        "kept": derive("dq", "b", scope="row", rules=strict),
        "aside": sql("SELECT * FROM kept_errored", "kept"),
    }
    return shown(SOURCES | steps, *SOURCES)


def translators():
    raw, times = {"append.raw.enabled": True}, {"timestamp.formats": ["dd/MM/yyyy", "yyyy-MM-dd HH:mm:ss"]}
    fields = {"schema": flat(id="int", name="string", price="double", at="timestamp")}
    kinds = {
        "lines": {"type": "delimited", "delimiter": "|", **fields, **times, **raw},
        "pairs": {"type": "kvp", "delimiter.kvp": ";", "delimiter.field": "=", **fields, **times, **raw},
        "documents": {"type": "json", **fields, **raw},
    }
    steps = {name: read(f"../{name}.txt", "text", translator=each) for name, each in kinds.items()}
    steps |= {f"{name}_aside": sql(f"SELECT * FROM {name}_errored", name) for name in kinds}
    by_pattern = {"type": "delimited", "delimiter": "[;=]", "delimiter-regex": True}
    by_pattern |= {"schema": flat(**dict.fromkeys("abcdef", "string"))}
    message = {"field": "m", "schema": flat(id="long", price="decimal(5,2)")}
    steps |= {
        "text": read("../pairs.txt", "text"),
        "split": derive("translate", "text", step="text", field="value", translator=by_pattern),
        "same": derive("translate", "text", field="value", translator={"type": "raw", **raw}),
        "messages": sql("""SELECT * FROM VALUES (1, '{"id": 7, "price": 2.5}'), (2, NULL), (3, '{}') AS v (n, m)"""),
        "parsed": derive("parse-json", "messages", step="messages", **message),
        "kept": derive(
            "parse-json", "messages", **message, **{"as-struct": True, "struct-field": "s", "option.mode": "PERMISSIVE"}
        ),
    }
    return shown(steps)


def control():
    return {
        "keys": read("../0.parquet"),
        "each": {"type": "loop", "dependencies": ["keys"], "mode": "serial", "source": "step", "step": "keys"},
        "one": sql("SELECT * FROM keys WHERE key = ${key}", "each", "keys"),
        "all": derive("passthrough", "one") | write("out/all", "json"),
        "verdicts": sql("SELECT 'many' AS key, count(*) > 2 AS result FROM keys", "keys"),
        "choice": {"type": "decision", "dependencies": ["verdicts"], "if-true-steps": ["taken"]}
        | {"method": "step_by_key", "step": "verdicts", "key": "many"},
        "taken": sql("SELECT 1 AS n", "choice") | write("out/taken", "json"),
        "not_taken": {"type": "task", "class": "exception", "message": "too few", "dependencies": ["choice"]},
    }


def reading():
    spelt = {"date-format": "dd.MM.yyyy", "timestamp-format": "M/d/yy h:mm a", "nan-value": "-"}
    spelt |= {"positive-infinity": "+oo", "negative-infinity": "-oo", "max-columns": 9, "max-malformed-logged": 1}
    declared = flat(id="int", day="date", at="timestamp", absent="decimal(5,2)")
    return shown(
        {
            "events": read("../events.json.bz2", "json"),
            "typed": read("../array.json", schema=declared),
            "items": sql(
                "SELECT id, user.name, item.* FROM events LATERAL VIEW OUTER explode(items) i AS item", "events"
            ),
            "days": read("../days.csv.gz", "csv", schema=flat(day="date", at="timestamp", n="float"), **spelt),
            "latin": read("../latin.csv", encoding="windows-1252"),
            **{
                mode: read("../loose.csv", schema=flat(id="int", n="int"), mode=mode)
                for mode in ("PERMISSIVE", "DROPMALFORMED")
            },
            "merged": read("../differing", "parquet"),
        }
    )


def writing():
    """Two runs: the second reads what the first wrote."""
    rows = sql(
        "SELECT *, DATE '2024-02-28' + CAST(n % 2 AS INT) AS day, TIMESTAMP '2024-01-01 10:00:00' AS at FROM a", "a"
    )
    by = {"partition.by": ["day", "key"], "overwrite.partitions": "touched"}
    csv = {"header": True, "escape": "\\", "null-value": "NA", "date-format": "d MMM yyyy", "timestamp-format": "HH,mm"}
    first = {
        "a": read("../keys.parquet"),
        "nested": read("../nested.parquet") | write("nested", compression="zstd"),
        "parquet": rows | write("parquet", **by),
        "json": rows | write("json", "json", compression="gzip", **{"partition.by": ["n"]}),
        "csv": rows | write("out/csv", "csv", header=True, **by),
        "spelt": rows | write("out/spelt", "csv", **csv),
        "quoted": rows | write("out/quoted", "csv", header=True, quote="'", **{"quote-all": True}),
    }
    second = {
        name: read(name, kind) for name, kind in {"nested": "parquet", "parquet": "parquet", "json": "json"}.items()
    }
    second |= {"no_bytes": sql("SELECT * EXCEPT (bin), hex(bin) AS bin FROM nested", "nested")}
    return [first, shown(second | {"csv_again": read("out/csv", "csv")}, "nested")]


def partitioned_delta():
    table = {"type": "delta", "path": "table", "partition.by": ["key", "odd"]}
    rows = {"a": read("../keys.parquet")}

    def load(planner, where="true", **more):
        query = sql(f"SELECT key, n + {len(where)} AS m, n, n % 2 = 1 AS odd FROM a WHERE {where}", "a")
        return rows | {"b": query | {"planner": planner, "output": table | more}}

    return [
        load({"type": "append"}),
        load({"type": "upsert", "fields.key": ["n"]}, "n < 4"),
        load({"type": "overwrite", "where": "key = '50%'"}, "key = '50%'"),
        load({"type": "overwrite"}, "n IN (1, 8)", **{"overwrite.partitions": "touched"}),
        shown({"now": {"input": {"type": "delta", "path": "table"}}}),
    ]


def cases():
    return {
        **{each.__name__: [each()] for each in (derivers, rules, translators, control, reading)},
        "writing": writing(),
        "partitioned delta": partitioned_delta(),
    }
