"""Pipelines of the kinds that people write, each beside the PySpark that does the same. Every one ends in `out`."""

import sys
from typing import NamedTuple

from whole_process import ROOT

sys.path.append(str(ROOT / "tests"))

from support.pipelines import derive, flat, read, sql, write

ORDERS, CUSTOMERS = read("orders.parquet"), read("customers.parquet")
FIELDS = flat(id="long", customer="int", state="string", cents="long")
DDL = "id long, customer int, state string, cents long"
BY_STATE = "SELECT state, count(*) AS n, sum(cents) AS cents FROM a GROUP BY state"


class Case(NamedTuple):
    steps: dict
    # An expression for the script's rows. `q(query, a=rows)` runs SQL over them.
    script: str
    needs: str = ""


def query(text, source=ORDERS, script="orders", needs=""):
    steps = {"a": source} | ({"c": CUSTOMERS} if " c " in text else {})
    more = ", c=spark.read.parquet('customers.parquet')" * ("c" in steps)
    return Case(steps | {"last": sql(text, *steps) | write()}, f"q({text!r}, a={script}{more})", needs)


def derived(kind, script, **options):
    return Case({"a": ORDERS, "last": derive(kind, "a", **options) | write()}, script)


def translated(file, translator, script):
    return query(BY_STATE, read(file, "text", translator=translator | {"schema": FIELDS}), script)


def cases(postgres):
    csv = {"schema": FIELDS}
    rules = {
        "known": {"type": "checknulls", "fields": ["note"]},
        "sane": {"type": "range", "fields": ["cents"], "range": [1, 90000]},
    }
    pivot = {
        "step.name": "b",
        "entity.key.field.names": ["day"],
        "pivot.key.field.name": "state",
        "pivot.value.field.name": "n",
    }
    daily = "SELECT day, state, count(*) AS n FROM a GROUP BY ALL"
    loop = {"type": "loop", "mode": "parallel", "source": "list", "list": ["paid", "open", "void"], "parameter": "s"}
    of_a_state = "SELECT state, day, sum(cents) AS cents FROM a WHERE state = '${s}' GROUP BY ALL"
    upsert = {"planner": {"type": "upsert", "fields.key": ["id"]}}
    lake = {"type": "delta", "path": "lake", "partition.by": ["month"]}
    iceberg = {"type": "iceberg", "path": "ice"}
    changed = "SELECT * EXCEPT (cents), cents + 1 AS cents FROM a WHERE id % 100 = 0 AND month = '2024-03'"
    casts = "CAST({} AS BIGINT) AS id, CAST({} AS INT) AS customer, {} AS state, CAST({} AS BIGINT) AS cents"
    return {
        "rollup": query(
            "SELECT month, state, sum(cents), count(DISTINCT customer) AS n FROM a GROUP BY ROLLUP (month, state)"
        ),
        "set operations": query(
            "SELECT customer FROM a WHERE state = 'paid' EXCEPT SELECT customer FROM a WHERE cents > 99000"
        ),
        "subqueries": query(
            "SELECT id, cents / (SELECT sum(cents) FROM a) AS share FROM a x "
            "WHERE cents > 99000 OR EXISTS (SELECT 1 FROM c WHERE c.id = x.customer AND city = 'Oslo')"
        ),
        "pivot in SQL": query(
            "SELECT * FROM (SELECT day, state, cents FROM a) PIVOT (sum(cents) FOR state IN ('paid', 'open'))"
        ),
        "running totals": query(
            "SELECT id, sum(cents) OVER w AS so_far, lag(at) OVER w AS before FROM a "
            "WINDOW w AS (PARTITION BY customer ORDER BY at, id)"
        ),
        "statistics": query(
            "SELECT state, median(cents) AS mid, round(stddev(cents), 3) AS spread, "
            "count(*) FILTER (WHERE note IS NULL) AS blank FROM a GROUP BY ALL"
        ),
        "cleaning text": query(
            r"SELECT id, initcap(trim(note)) AS note, regexp_extract(mail, '@(\\w+)', 1) AS host, "
            "split(mail, '@')[0] AS who, try_cast(note AS INT) AS number FROM a"
        ),
        "dates and zones": query(
            "SELECT date_format(from_utc_timestamp(at, 'Europe/Rome'), 'EEE HH') AS slot, "
            "max(to_date(spelt, 'dd/MM/yyyy')) AS latest, max(unix_timestamp(at)) AS epoch FROM a GROUP BY 1"
        ),
        "JSON paths": query("SELECT get_json_object(payload, '$.device.os') AS os, count(*) AS n FROM a GROUP BY 1"),
        "arrays": query(
            "SELECT tag, count(*) AS n FROM a LATERAL VIEW explode(filter(tags, t -> t <> 't0')) v AS tag GROUP BY tag"
        ),
        "join to a dimension": query("SELECT a.* EXCEPT (payload, tags), city FROM a JOIN c ON a.customer = c.id"),
        "gzipped CSV": query(
            BY_STATE, read("orders.csv.gz", "csv", **csv), f"spark.read.csv('orders.csv.gz', {DDL!r}, header=True)"
        ),
        "nested JSON": query(
            "SELECT user.city, sum(item.cents) AS cents FROM a LATERAL VIEW explode(items) v AS item GROUP BY 1",
            read("events.json"),
            "spark.read.json('events.json')",
        ),
        "partitioned input": query(
            "SELECT day, sum(cents) AS cents FROM a WHERE month >= '2024-07' GROUP BY day",
            read("by_month", "parquet"),
            "spark.read.parquet('by_month')",
        ),
        "partitioned output": Case(
            {"a": read("orders.csv", **csv) | write(**{"partition.by": ["state"]})},
            f"spark.read.csv('orders.csv', {DDL!r}, header=True).write.partitionBy('state')",
        ),
        "delimited lines": translated(
            "lines.txt",
            {"type": "delimited", "delimiter": ","},
            f"q(\"SELECT {casts.format(*(f'p[{n}]' for n in range(4)))} FROM (SELECT split(value, ',') AS p FROM a)\", "
            "a=spark.read.text('lines.txt'))",
        ),
        "JSON lines": translated(
            "lines.json",
            {"type": "json"},
            f"spark.read.text('lines.json').select(F.from_json('value', {DDL!r}).alias('m')).select('m.*')",
        ),
        "latest": derived(
            "latest",
            "orders.withColumn('n', F.expr('row_number() OVER (PARTITION BY customer ORDER BY id DESC)'))"
            ".where('n = 1').drop('n')",
            **{"key-fields": ["customer"], "timestamp-field": "id"},
        ),
        "hash": derived(
            "hash",
            "orders.withColumn('hash', F.md5(F.concat('state', 'mail')))",
            **{"include-fields": ["state", "mail"]},
        ),
        "row rules": derived(
            "dq",
            "orders.withColumn('results', F.expr(\"map('known', note IS NOT NULL, "
            "'sane', cents BETWEEN 1 AND 90000)\"))",
            scope="row",
            rules=rules,
        ),
        "pivot deriver": Case(
            {"a": ORDERS, "b": sql(daily, "a"), "last": derive("pivot", "b", **pivot) | write()},
            "orders.groupBy('day').pivot('state').count()",
        ),
        "loop": Case(
            {
                "a": ORDERS,
                "each": loop,
                "one": sql(of_a_state, "each", "a"),
                "last": derive("passthrough", "one") | write(),
            },
            f"reduce(DataFrame.union, (q({of_a_state!r}.replace('${{s}}', s), a=orders) for s in {loop['list']}))",
        ),
        "PostgreSQL source": query(BY_STATE, {"input": postgres}, f"jdbc({postgres['url']!r})", "postgresql"),
        "partitioned Delta source": query(
            "SELECT state, sum(cents) AS cents FROM a WHERE month = '2024-03' GROUP BY state",
            {"input": {"type": "delta", "path": "lake"}},
            "spark.read.load('lake', 'delta')",
            "delta",
        ),
        "Iceberg source": query(BY_STATE, {"input": iceberg}, "spark.table('here.ice')", "iceberg"),
        "Iceberg append": Case(
            {
                "a": read("by_month", "parquet") | {"planner.type": "append", "output": iceberg},
                "last": sql(BY_STATE, "a") | write(),
            },
            f"q({BY_STATE!r}, a=append(spark.read.parquet('by_month'), 'here.ice'))",
            "iceberg",
        ),
        "pandas Parquet": query(
            "SELECT CAST(at AS DATE) AS day, sum(cents) AS cents FROM a GROUP BY 1",
            read("pandas.parquet"),
            "spark.read.parquet('pandas.parquet').withColumn('at', F.expr('timestamp_micros(at DIV 1000)'))",
        ),
        "early publish": Case(
            {
                "first": read("orders.csv", **csv) | write("between"),
                "a": read("between", "parquet") | {"dependencies": ["first"]},
                "last": sql(BY_STATE, "a") | write(),
            },
            f"q({BY_STATE!r}, a=through(spark.read.csv('orders.csv', {DDL!r}, header=True), 'between_by_hand'))",
        ),
        "partitioned Delta upsert": Case(
            {
                "a": read("by_month", "parquet"),
                "b": sql(changed, "a") | upsert | {"output": lake},
                "last": sql("SELECT count(*) AS n FROM b", "b") | write(),
            },
            f"merge(q({changed!r}, a=spark.read.parquet('by_month')), 'lake').agg(F.count('*').alias('n'))",
            "delta",
        ),
    }
