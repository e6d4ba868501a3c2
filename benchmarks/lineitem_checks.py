"""Fifty metrics on TPC-H's lineitem, as (name, column, parameters), and each peer's way to them: PEER DATA RESULT."""

import json
import sys
from contextlib import closing
from pathlib import Path

NUMBERS = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
OTHERS = "orderkey partkey suppkey linenumber returnflag linestatus shipdate commitdate"
OTHERS += " receiptdate shipinstruct shipmode comment"
DOMAINS = {"l_returnflag": ["A", "N", "R"], "l_linestatus": ["F", "O"], "l_shipmode": ["AIR", "RAIL", "SHIP", "TRUCK"]}
METRICS = [
    ("ROW_COUNT", None, {}),
    *(("NULL_VALUES", column, {}) for column in [*NUMBERS, *(f"l_{name}" for name in OTHERS.split())]),
    *((f"{name}_NUMBER", column, {}) for name in ("MIN", "MAX", "SUM", "AVG", "STD") for column in NUMBERS),
    *(("DISTINCT_VALUES", column, {}) for column in DOMAINS),
    *(("STRING_IN_DOMAIN", column, {"domain": values}) for column, values in DOMAINS.items()),
    *(("REGEX_VALUES", column, {"regex": "[A-Z ]+"}) for column in ("l_shipinstruct", "l_shipmode")),
    *(("FORMATTED_STRING", column, {"length": 15}) for column in ("l_shipinstruct", "l_comment")),
    ("NUMBER_IN_DOMAIN", "l_linenumber", {"domain": [1, 2, 3]}),
    *(("MEDIAN_VALUE", column, {}) for column in NUMBERS[:2]),
]
STATISTICS = {"MIN": "min", "MAX": "max", "SUM": "sum", "AVG": "avg", "STD": "stddev_pop"}


def condition(name, column, params):
    if "domain" in params:
        return f"{column} IN ({', '.join(map(repr, params['domain']))})"
    return f"length({column}) <= {params['length']}" if "length" in params else None


def spark_session():
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.driver.memory": "4g", "spark.sql.shuffle.partitions": "4"}
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def aggregates(**spellings):
    def aggregate(name, column, params):
        if name.endswith("_NUMBER"):
            return f"{STATISTICS[name[:3]]}(CAST({column} AS double))"
        return {
            "ROW_COUNT": "count(*)",
            "NULL_VALUES": f"count_if({column} IS NULL)",
            "DISTINCT_VALUES": f"count(DISTINCT {column})",
            "MEDIAN_VALUE": f"{spellings.get('quantile', 'percentile_approx')}(CAST({column} AS double), 0.5)",
            "REGEX_VALUES": f"count_if({spellings.get('matches', 'regexp_like')}({column}, '^{params.get('regex')}$'))",
        }.get(name, f"count_if({condition(name, column, params)})")

    return [f"{aggregate(*each)} AS m{index}" for index, each in enumerate(METRICS)]


def pyspark(data):
    return list(spark_session().read.parquet(data).selectExpr(*aggregates()).collect()[0])


def sail(data):
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer()
    server.start()
    spark = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).getOrCreate()
    with closing(spark.client):
        return list(spark.read.parquet(data).selectExpr(*aggregates()).collect()[0])


def duckdb(data):
    import duckdb

    selected = ", ".join(aggregates(quantile="approx_quantile", matches="regexp_matches"))
    return duckdb.read_parquet(data).query("t", f"SELECT {selected} FROM t").fetchall()[0]


def cuallee(data):
    from cuallee import Check, CheckLevel

    check = Check(CheckLevel.WARNING, "lineitem")
    for name, column, params in METRICS[1:]:  # It counts the rows anyway.
        if name.endswith("_NUMBER"):
            getattr(check, "has_" + name[:3].lower().replace("avg", "mean"))(column, 1)
        elif name == "NULL_VALUES":
            check.is_complete(column)
        elif name == "DISTINCT_VALUES":
            check.has_cardinality(column, 3)
        elif name == "MEDIAN_VALUE":
            check.has_percentile(column, 1, 0.5)
        elif name == "REGEX_VALUES":
            check.has_pattern(column, f"^{params['regex']}$")
        else:
            check.satisfies(column, condition(name, column, params))
    return [row.status for row in check.validate(spark_session().read.parquet(data)).collect()]


def soda(data):
    import duckdb
    from soda.scan import Scan

    def written(index, name, column, params):
        if name.endswith("_NUMBER"):
            return {f"{STATISTICS[name[:3]]}({column}) >= 0": {"name": name}}
        simple = {
            "ROW_COUNT": "row_count",
            "NULL_VALUES": f"missing_count({column})",
            "MEDIAN_VALUE": f"percentile({column}, 0.5)",
        }
        if name in simple:
            return f"{simple[name]} >= 0"
        matching = condition(name, column, params) or f"regexp_full_match({column}, '{params.get('regex')}')"
        expression = f"count(DISTINCT {column})" if name == "DISTINCT_VALUES" else f"count_if({matching})"
        return {f"m{index} >= 0": {f"m{index} expression": expression}}

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.read_parquet(data).create_view("lineitem")
    scan = Scan()
    scan.disable_telemetry()
    scan.add_duckdb_connection(connection)
    scan.set_data_source_name("duckdb")
    scan.add_sodacl_yaml_str(json.dumps({"checks for lineitem": [written(i, *each) for i, each in enumerate(METRICS)]}))
    scan.execute()
    scan.assert_no_error_logs()
    return [check["outcome"] for check in scan.get_scan_results()["checks"]]


if __name__ == "__main__":
    peer, data, result = sys.argv[1:]
    Path(result).write_text(json.dumps(globals()[peer](data)))
