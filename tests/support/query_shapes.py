"""Runs generated query shapes. For a long round: PYTHONPATH=tests python -m support.query_shapes CASES JUDGED [SEED]

Every case is compared with its own text on plain DuckDB with the optimizer off. Spark judges the first JUDGED cases,
and any on which those two differ. No expression can fail, and doubles are quarters, whose sums are exact in any order.
"""

import random
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from envelope_engine.core.errors import NeedsSpark
from support.parity import Findings, arrow_of, file_set, native_session, spark_session

VALUES = {"int": [0, 1, 1, 2, 3, 7], "text": ["a", "b", "b", "", "é"], "real": [0.25, 1.0, 1.0, -2.5, 7.0]}
VALUES["money"] = [Decimal("1.00"), Decimal("2.50"), Decimal("-0.75")]
ARROW = {"int": pa.int32(), "text": pa.string(), "real": pa.float64(), "money": pa.decimal128(9, 2)}
COLUMNS = {"id": "int", "k": "int", "w": "int", "s": "text", "d": "real", "m": "money"}
ROWS = {"t": 7, "u": 4, "v": 1, "e": 0}
JOINS = ["JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "LEFT SEMI JOIN", "LEFT ANTI JOIN", "CROSS JOIN"]
CASES_A_DATA_SET = 100
# More can multiply a few rows into more than memory holds.
MAX_JOINS = 6


@dataclass
class Query:
    text: str
    # Each column's kind, by name.
    columns: dict
    # No two rows that differ can change places.
    is_ordered: bool = False


@dataclass
class Case:
    query: Query
    # Earlier steps that it reads: a name, a query, and whether its rows are pinned.
    steps: list

    def __str__(self):
        return "".join(f"{name}{' (pinned)' * pin}: {text}\n" for name, text, pin in self.steps) + self.query.text


class Generator:
    def __init__(self, chance):
        self.chance, self.pick, self.numbers = chance, chance.choice, count()

    def case(self):
        while True:
            self.steps = []
            case = Case(self.query(self.pick([1, 2, 2, 3])), self.steps)
            # A WITH is joined to itself.
            if str(case).count(" JOIN ") << str(case).count("WITH ") <= MAX_JOINS:
                return case

    def sometimes(self, share):
        return self.chance.random() < share

    def constant(self, kind):
        value = self.pick(VALUES[kind])
        return {"text": f"'{value}'", "real": f"{value}e0"}.get(kind, str(value))

    def column(self, scope, kind):
        found = [name for name, each in scope.items() if each == kind]
        return self.pick(found) if found else None

    def value(self, scope, kind, depth=1):
        one = self.column(scope, kind) or self.constant(kind)
        if not depth or self.sometimes(0.6):
            return self.constant(kind) if self.sometimes(0.1) else one
        other = self.value(scope, kind, depth - 1)
        forms = [f"COALESCE({one}, {other})", f"NULLIF({one}, {other})"]
        forms += [f"GREATEST({one}, {other})"] * (kind != "real")
        forms += [f"CASE WHEN {self.condition(scope, 0)} THEN {one}{self.pick(['', f' ELSE {other}'])} END"]
        return self.pick(
            forms + ([f"({one} || {other})"] if kind == "text" else [f"({one} + {other})", f"({one} - 1)"])
        )

    def condition(self, scope, depth=2):
        if depth and self.sometimes(0.45):
            both = f" {self.pick(['AND', 'OR'])} ".join(self.condition(scope, depth - 1) for _ in "ab")
            return f"{self.pick(['', '', 'NOT '])}({both})"
        name = self.pick(list(scope))
        kind = scope[name]
        listed = [self.constant(kind) for _ in range(self.pick([1, 2, 3, 12] if kind != "real" else [1, 3]))]
        return self.pick(
            [
                *[f"{name} {self.pick(['=', '=', '<>', '<', '>=', '<=>'])} {self.value(scope, kind, 0)}"] * 2,
                *[f"{name} {self.pick(['=', '<>', '<', '>='])} {listed[0]}"] * 2,
                *[f"{name} {self.pick(['IN', 'NOT IN'])} ({', '.join(listed + ['NULL'] * self.sometimes(0.25))})"] * 2,
                f"{name} IS {self.pick(['', 'NOT '])}NULL",
                f"{name} BETWEEN {listed[0]} AND {listed[-1]}",
                *[self.pick(["1 = 1", "1 = 0", "CAST(NULL AS INT) = 1"])] * self.sometimes(0.3),
            ]
        )

    def table(self, depth):
        """What stands in FROM, its columns, and whether it is ordered."""
        alias = f"x{next(self.numbers)}"
        if depth <= 0 or self.sometimes(0.35):
            inner = Query(self.pick("ttttuuuve"), COLUMNS)
            text = inner.text
        elif self.sometimes(0.35):
            inner, text = self.query(depth - 1), f"step{next(self.numbers)}"
            self.steps.append((text, inner.text, self.sometimes(0.4)))
        else:
            inner = self.query(depth - 1)
            text = f"({inner.text})"
        return f"{text} AS {alias}", {f"{alias}.{name}": kind for name, kind in inner.columns.items()}, inner.is_ordered

    def equality(self, left, right):
        pairs = [(a, b) for a in left for b in right if left[a] == right[b]]
        return f" {self.pick(['=', '=', '=', '=', '<=>', '<'])} ".join(self.pick(pairs)) if pairs else "1 = 1"

    def source(self, depth):
        text, scope, is_ordered = self.table(depth)
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            (right, columns, _), kind, is_ordered = self.table(depth - self.sometimes(0.5)), self.pick(JOINS), False
            text += f" {kind} {right}"
            if kind != "CROSS JOIN":
                more = f" {self.pick(['AND', 'AND', 'OR'])} {self.condition(scope | columns, 1)}"
                text += f" ON {self.equality(scope, columns)}{more * self.sometimes(0.4)}"
            scope = scope if "SEMI" in kind or "ANTI" in kind else scope | columns
        return text, scope, is_ordered

    def subquery(self, scope, depth):
        (table, own, _), negated = self.table(depth - 1), self.pick(["", "NOT "])
        name = self.pick(list(scope))
        theirs, also = self.column(own, scope[name]), f" AND {self.condition(own, 1)}" * self.sometimes(0.4)
        if theirs is None or self.sometimes(0.35):
            return f"{negated}EXISTS (SELECT 1 FROM {table} WHERE {self.equality(scope, own)}{also})"
        if self.sometimes(0.5):
            return f"{name} {negated}IN (SELECT {theirs} FROM {table} WHERE 1 = 1{also})"
        function = self.pick(["MIN", "MAX", *["COUNT", "SUM"] * (scope[name] == "int")])
        correlated = self.pick(["1 = 1", f"{theirs} = {self.column(scope, scope[name])}"])
        return (
            f"{name} {self.pick(['=', '>', '<='])} (SELECT {function}({theirs}) FROM {table} WHERE {correlated}{also})"
        )

    def aggregate(self, scope, over=""):
        kind = self.pick(list(scope.values()))
        value = self.value(scope, kind)
        choices = [("COUNT(*)", "int"), (f"COUNT({value})", "int"), (f"MIN({value})", kind), (f"MAX({value})", kind)]
        choices += [(f"COUNT(DISTINCT {value})", "int")] * (not over) + [(f"SUM({value})", kind)] * 2 * (kind != "text")
        text, kind = self.pick(choices)
        return text + over, kind

    def window(self, scope):
        partition = self.pick(["", f"PARTITION BY {self.pick(list(scope))}"])
        loose, tight = (f"{partition} {self.order(list(scope), share)}" for share in (0.3, 1))
        name, frame = self.pick(list(scope)), self.pick(["UNBOUNDED PRECEDING", "1 PRECEDING", "CURRENT ROW"])
        return self.pick(
            [
                self.aggregate(scope, f" OVER ({self.pick([partition, loose])})"),
                self.aggregate(scope, f" OVER ({tight} ROWS BETWEEN {frame} AND 1 FOLLOWING)"),
                (f"{self.pick(['RANK', 'DENSE_RANK'])}() OVER ({loose})", "int"),
                (f"ROW_NUMBER() OVER ({tight})", "int"),
                (f"{self.pick(['LAG', 'LEAD'])}({name}) OVER ({tight})", scope[name]),
            ]
        )

    def order(self, names, share):
        keys = self.chance.sample(names, max(1, round(len(names) * share)))
        return "ORDER BY " + ", ".join(
            key + self.pick(["", "", " DESC", " NULLS LAST", " DESC NULLS FIRST"]) for key in keys
        )

    def select(self, depth, kinds=None, may_sort=True):
        """`kinds` are those that its columns must have."""
        source, scope, is_ordered = self.source(depth)
        tests = [self.condition(scope)] * self.sometimes(0.5) + [self.subquery(scope, depth)] * self.sometimes(0.2)
        tail = f" WHERE {' AND '.join(tests)}" * bool(tests)
        is_ordered &= "SELECT" not in tail
        style = self.pick(["plain", "plain", "plain", "group", "group", "total", "window", "distinct"])
        keys = self.chance.sample(list(scope), min(len(scope), self.pick([1, 2]))) if style == "group" else []

        def item():
            kind = self.pick(list(scope.values()))
            if self.sometimes(0.12):
                return self.constant(kind), kind
            if style in ("group", "total"):
                return (key := self.pick(keys), scope[key]) if keys and self.sometimes(0.5) else self.aggregate(scope)
            return self.window(scope) if style == "window" and self.sometimes(0.5) else (self.value(scope, kind), kind)

        def item_of(kind):
            return next((found for _ in range(9) if (found := item())[1] == kind), (self.constant(kind), kind))

        items = [item_of(kind) for kind in kinds] if kinds else [item() for _ in range(self.pick([1, 2, 3, 4]))]
        columns = {f"c{next(self.numbers)}": kind for _, kind in items}
        if keys:
            having, kind = self.aggregate(scope)
            tail += f" GROUP BY {', '.join(keys)}" + f" HAVING {having} >= {self.constant(kind)}" * self.sometimes(0.3)
        listed = ", ".join(f"{text} AS {name}" for (text, _), name in zip(items, columns, strict=True))
        text = f"SELECT {'DISTINCT ' * (style == 'distinct')}{listed} FROM {source}{tail}"
        if may_sort and self.sometimes(0.35):
            # Keys that are no output's name. Spark refuses some of them.
            others = [self.pick(list(scope)), self.pick(items)[0], *([self.aggregate(scope)[0]] if keys else [])]
            unselected = [each for each in [self.pick(others)] if "." in each and self.sometimes(0.3)]
            limit = self.pick(["", " LIMIT 1", " LIMIT 2", " LIMIT 5"])
            return Query(f"{text} {self.order([*columns, *unselected], 1)}{limit}", columns, is_ordered=True)
        return Query(text, columns, is_ordered and style == "plain")

    def query(self, depth):
        if self.sometimes(0.08):
            inner, name = self.query(depth - 1), f"named{next(self.numbers)}"
            scope = {f"{side}.{column}": kind for side in "ab" for column, kind in inner.columns.items()}
            first, both = next(iter(inner.columns)), f"{name} AS a {self.pick(JOINS[:5])} {name} AS b"
            selected = f"SELECT b.* FROM {both} ON a.{first} = b.{first} WHERE {self.condition(scope)}"
            return Query(f"WITH {name} AS ({inner.text}) {selected}", inner.columns)
        if not self.sometimes(0.2):
            return self.select(depth)
        first = self.select(depth, may_sort=False)
        others = [self.select(depth - 1, list(first.columns.values()), False) for _ in range(self.pick([1, 1, 2]))]
        text = first.text + "".join(f" {self.pick(['UNION', 'UNION ALL', 'UNION ALL'])} {each.text}" for each in others)
        return Query(text, first.columns)


def write_tables(chance, folder):
    folder.mkdir()
    for name, rows in ROWS.items():
        columns = {
            column: pa.array([chance.choice([*VALUES[kind], None]) for _ in range(rows)], ARROW[kind])
            for column, kind in COLUMNS.items()
        }
        table = pa.table(columns | {"id": pa.array(range(rows), pa.int32())})
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=chance.choice([2, 100]))
    return folder


def use_tables(session, folder):
    for name in ROWS:
        session.register(name, session.files.read("parquet", file_set(folder / f"{name}.parquet"), None, {}))


def arranged(case, table):
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return rows if case.query.is_ordered else Counter(rows)


def on_runtime(session, case):
    """Types and rows, or why there are none."""
    try:
        for name, text, is_pinned in case.steps:
            rows = session.sql(text)
            session.register(name, session.pinning.pin(rows) if is_pinned else rows)
        rows = session.sql(case.query.text)
        return rows.dtypes, arranged(case, arrow_of(session, rows))
    except Exception as error:
        if (cause := str(error) if isinstance(error, NeedsSpark) else session.explain(error)) is None:
            raise
        return cause


def on_plain_duckdb(connection, case):
    steps = ", ".join(f"{name} AS ({text})" for name, text, _ in case.steps)
    text = f"{'WITH ' * bool(steps)}{steps} SELECT * FROM ({case.query.text})".replace("<=>", "IS NOT DISTINCT FROM")
    try:
        return arranged(
            case, connection.sql(text.replace("LEFT SEMI", "SEMI").replace("LEFT ANTI", "ANTI")).to_arrow_table()
        )
    except duckdb.Error as error:
        return str(error)


def plain_duckdb(folder):
    settings = {"autoinstall_known_extensions": False, "default_null_order": "nulls_first_on_asc_last_on_desc"}
    connection = duckdb.connect(config=settings | {"enable_optimizer": False, "threads": 1, "memory_limit": "1GB"})
    for name in ROWS:
        connection.read_parquet(str(folder / f"{name}.parquet")).create(name)
    return connection


def compare(cases, judged, seed, folder):
    chance, findings, for_spark = random.Random(seed), Findings(), {}
    generator = Generator(chance)
    for start in range(0, cases, CASES_A_DATA_SET):
        data = write_tables(chance, folder / str(start))
        with closing(native_session()) as session, plain_duckdb(data) as oracle:
            use_tables(session, data)
            done = start
            while done < min(cases, start + CASES_A_DATA_SET):
                case = generator.case()
                if isinstance(native := on_runtime(session, case), str):
                    findings.outcomes["left to Spark"] += 1
                    findings.fallbacks.append(native)
                    continue
                done += 1
                is_confirmed = native[1] == on_plain_duckdb(oracle, case)
                if done <= judged or not is_confirmed:
                    for_spark.setdefault(data, []).append((case, native, is_confirmed))
                else:
                    findings.outcomes["equal to plain DuckDB"] += 1
    with closing(spark_session()) as session:
        # Compiling each of so many tiny queries would take longer than running it.
        for key, value in {"shuffle.partitions": 1, "adaptive.enabled": False, "codegen.wholeStage": False}.items():
            session.spark.conf.set(f"spark.sql.{key}", value)
        session.spark.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")
        for data, found in for_spark.items():
            use_tables(session, data)
            for case, native, is_confirmed in found:
                with session.pinning.keeping_nothing():
                    spark = on_runtime(session, case)
                # Spark's analyser sometimes loses track of a column in a valid query that reads one table twice.
                if is_confirmed and "[MISSING_ATTRIBUTES." in spark:
                    findings.outcomes["equal to plain DuckDB, where Spark's analyser fails"] += 1
                    continue
                findings.outcomes["equal to Spark" if native == spark else "different"] += 1
                if native != spark:
                    findings.differences.append(f"{case}\n  on {data.name}\n  native {native}\n  Spark  {spark}")
    return findings


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(*map(int, sys.argv[1:3]), int(sys.argv[3]) if sys.argv[3:] else 0, Path(scratch)).print_and_exit()
