"""Runs generated SQL on both runtimes: PYTHONPATH=tests python -m support.differential CASES [SEED [FORMS]]

Cases come from the forms that the allow-list's own rules declare, filled with whatever the rules accept. An expression
is nested in others once it has given a value for every row, because a plan decides which operands are computed.
"""

import math
import random
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain, cycle
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import rewrite
from envelope_engine.runtime.native.sql.rules import RULES
from envelope_engine.runtime.native.sql.tables import Relation
from support.parity import Findings, arrow_of, file_set, native_session, plain_columns, random_table, spark_session

TABLES, PER_QUERY, MAX_LENGTH = 12, 40, 260
LITERALS = ["0", "1", "-1", "2", "7", "100", "3000000000", "0.5", "-2.25", "0.07", "NULL", "'a'", "''", "'12'", "TRUE"]
LITERALS += ["'2024-01-31'", "DATE '2024-03-31'"]
SIDE = "(SELECT id, k, {%d} AS x FROM t WHERE {id > 0|id < 4|id < 0|k = 2})"
A, B = SIDE % 0, SIDE % 1
QUERY_FORMS = [
    "SELECT id FROM t WHERE {|NOT }{0}",
    f"SELECT a.id, b.id AS other FROM {A} a {{|LEFT |RIGHT |FULL }}JOIN {B} b ON a.x {{=|=|<|<=>}} b.x",
    f"SELECT a.id FROM {A} a LEFT {{SEMI|ANTI}} JOIN {B} b ON a.x = b.x{{| AND a.id < b.id}}",
    f"SELECT a.id, b.x FROM {A} a{{,| CROSS JOIN}} {B} b WHERE a.x = b.x",
    f"SELECT * FROM {A} a {{|LEFT }}JOIN (SELECT {{1}} AS x, id AS other FROM t) b USING (x)",
    f"SELECT {{*|x|b.*|a.x}} FROM {A} a {{RIGHT|FULL|LEFT SEMI}} JOIN {B} b USING ({{x|k, id}})",
    f"SELECT a.id, c.x FROM {A} a, {B} b JOIN {A} c ON b.id = c.id WHERE a.k = b.k",
    f"SELECT a.id, c.x FROM {A} a LEFT JOIN ({B} b JOIN {A} c ON b.id = c.id) ON a.k = b.k",
    f"SELECT id FROM {A} a WHERE k = 1 OR {{|NOT }}(x {{|NOT }}IN (SELECT x FROM {B} b{{| WHERE b.k = a.k}}))",
    f"SELECT id FROM {A} a WHERE k = 1 OR x {{|NOT }}IN (SELECT x FROM {B} b{{| WHERE b.k = a.k}})",
    f"SELECT id, {{|NOT }}EXISTS (SELECT 1 FROM {B} b WHERE b.x {{=|<}} a.x) AS e FROM {A} a",
    f"SELECT id, (SELECT {{MAX(x)|COUNT(*)|x}} FROM {B} b "
    f"WHERE {{b.id = a.id|b.k < a.k|b.k = a.k OR b.id = 1}}) AS e "
    f"FROM {A} a",
    f"SELECT k, COUNT(*) / (SELECT COUNT(*) FROM t) AS e FROM {A} a GROUP BY k HAVING k IN (SELECT k FROM {B} b)",
    "SELECT {0} AS x FROM t {INTERSECT|EXCEPT|MINUS}{| ALL| DISTINCT} SELECT {1} AS y FROM t WHERE id > 4",
    "SELECT k FROM t {UNION|UNION ALL|EXCEPT} SELECT i FROM t {INTERSECT|EXCEPT ALL} (SELECT tiny FROM t WHERE {0})",
    "(SELECT id, {0} AS x FROM t ORDER BY id LIMIT 3) UNION ALL "
    "SELECT id, {1} FROM t ORDER BY id{| DESC} LIMIT {5|99} ",
    f"SELECT x, k, COUNT(*), GROUPING(k) AS g, GROUPING_ID() AS gs FROM {A} a "
    "GROUP BY {ROLLUP (x, k)|CUBE (k, x)|x, k WITH ROLLUP|x, ROLLUP (k)}",
    f"SELECT x, k + 1 AS n, MAX(k) AS m FROM {A} a GROUP BY GROUPING SETS ((x), (k, x), (), (x))",
    f"SELECT x, k + 1 AS n, MAX(id) AS m FROM {A} a GROUP BY ALL{{| ORDER BY ALL DESC LIMIT 4}}",
    f"SELECT * EXCEPT (k), id + 1 AS next, next * 2 AS twice FROM {A} a",
    f"SELECT COUNT(*) AS n FROM {A} a HAVING COUNT(x) > 3",
    "SELECT * FROM VALUES (1, {NULL|'a'}), ({2.5|3000000000}, 'b') {|AS v (a, b)} CROSS JOIN range({2|1, 7, 3})",
    "SELECT id, {EXPLODE|POSEXPLODE|EXPLODE_OUTER|POSEXPLODE_OUTER|INLINE|INLINE_OUTER}({0}) FROM t",
    "SELECT id, v.* FROM t LATERAL VIEW {|OUTER }{EXPLODE|POSEXPLODE|INLINE}({0}) v WHERE id > 2",
    "SELECT id, x, y FROM t LATERAL VIEW EXPLODE({0}) a AS x LATERAL VIEW OUTER EXPLODE({1}) b AS y",
    "SELECT id, v.* FROM t{,| CROSS JOIN} LATERAL {EXPLODE|POSEXPLODE_OUTER|INLINE}({0}) v",
    "SELECT id, STACK({1|2|3}, {0}, {1}, {0}{|, NULL}) FROM t",
    "SELECT id, v.* FROM t LATERAL VIEW {|OUTER }STACK(2, 'x', {0}, 'y', {0}) v AS name, x",
    "SELECT id, JSON_TUPLE({js|js|s}, '{a|n|l}', '{b|t|A|none}') FROM t WHERE id {=|<|>} {1|3|8}",
    "SELECT id, x FROM t LATERAL VIEW JSON_TUPLE(js, '{a|n|l|b}') v AS x WHERE id {=|<|>} {1|3|8}",
    f"SELECT {{*|x|b.*}} FROM {A} a NATURAL {{|LEFT |RIGHT |FULL }}JOIN (SELECT {{1}} AS x, k, id AS other FROM t) b",
    f"SELECT id FROM {A} a WHERE {{|k = 1 OR }}(k, x) IN (SELECT k, {{x|MAX(x)}} FROM {B} b GROUP BY ALL)",
    "SELECT /*+ {COALESCE|REPARTITION}(1) */ id, {0} AS x FROM t ORDER BY id{| LIMIT 3} ",
    "SELECT id, st.*, sts.n AS ns FROM t",
    "SELECT * FROM (SELECT b, k, {0} AS x FROM t) "
    "PIVOT ({COUNT(x)|MAX(x)|SUM(x) AS s, COUNT(*) AS n} FOR k IN (1, 2 AS two, 9))",
    "SELECT * FROM (SELECT id, {0} AS x, {1} AS y FROM t) UNPIVOT {|INCLUDE NULLS }(v FOR name IN (x, y AS z))",
    "SELECT k, {ROW_NUMBER()|SUM(k)} OVER w AS n FROM t WINDOW w AS (PARTITION BY {0} ORDER BY k)",
    "SELECT k, RANK() OVER (ORDER BY COUNT({0})) AS n FROM t GROUP BY k HAVING COUNT(*) > 1",
    "WITH w AS (SELECT k, MAX({0}) AS x FROM t GROUP BY k) SELECT a.k, b.x FROM w a JOIN w b ON a.k < b.k",
    "SELECT id, {0} AS x FROM t {ORDER BY id LIMIT 3 OFFSET 2|ORDER BY - id OFFSET 9|LIMIT 50|LIMIT 0}",
    f"SELECT id FROM {A} a WHERE x {{|NOT }}IN (SELECT x FROM {B} b)",
    f"SELECT id FROM {A} a WHERE {{|NOT }}EXISTS (SELECT * FROM {B} b WHERE b.x = a.x{{| AND b.id <> a.id}})",
    f"SELECT id FROM {A} a WHERE x {{=|<}} (SELECT {{MIN|MAX|COUNT}}(x) FROM {B} b{{| WHERE b.k = a.k}})",
    f"SELECT k FROM {A} a GROUP BY k HAVING MIN(x) < (SELECT MAX(x) FROM {B} b)",
    "SELECT {0} AS x FROM t {UNION|UNION ALL} SELECT {1} AS y FROM t",
    "SELECT DISTINCT {0} AS x FROM t",
    f"SELECT x, COUNT(*), MAX(id) FROM {A} a (id, k, x) GROUP BY x",
    "SELECT id, {0} AS x FROM t ORDER BY x{| DESC| NULLS LAST}{|, id} LIMIT {1|3|99} ",
]
SUMS = "SUM|AVG|MEAN|STD|VAR|CORR"
ROW, GROUP, QUERY = "SELECT id, {} FROM t", "SELECT k, {} FROM t GROUP BY k", "{}"


@dataclass(frozen=True)
class Case:
    text: str
    shape: str
    table: int
    # The rule, or the form of query, at its top.
    entry: object
    # Whether it is given no alias, so that its name is compared too.
    is_named: bool = False


def query_of(cases):
    shape = cases[0].shape
    items = (case.text if case.is_named else f"{case.text} AS c" for case in cases)
    return cases[0].text if shape == QUERY else shape.format(", ".join(items))


class Generator:
    def __init__(self, chance, schema):
        self.chance, self.tables = chance, {"t": Relation("t", schema)}
        self.leaves, self.made, self.fitting = defaultdict(list), defaultdict(list), defaultdict(list)
        for name in schema.names:
            self.leaves[schema[name].dataType.typeName()].append(name)
        self.leaves["literal"] = LITERALS

    def fill(self, form, texts):
        # A choice holds a bar, and a hole a digit.
        chosen = re.sub(r"\{([^{}]*\|[^{}]*)\}", lambda m: self.chance.choice(m[1].split("|")), form)
        return re.sub(r"\{(\d)\}", lambda hole: texts[int(hole[1])], chosen)

    def operand(self, kind, nested):
        pool = self.made[kind] if self.made[kind] and self.chance.random() < nested else self.leaves[kind]
        return self.chance.choice(pool or LITERALS)

    def case(self, entry, form, table):
        """None if no filling is accepted."""
        kinds, holes = list(self.leaves), max(3, len(set(re.findall(r"\{\d\}", form))))
        for attempt in range(300):
            if self.fitting[form] and (attempt > 4 or self.chance.random() < 0.3):
                wanted = self.chance.choice(self.fitting[form])
            else:
                usual = self.chance.choice(kinds)
                wanted = [usual if self.chance.random() < 0.5 else self.chance.choice(kinds) for _ in range(holes)]
            text = self.fill(form, [self.operand(kind, 0.5) for kind in wanted])
            try:
                found = rewrite(text if entry in QUERY_FORMS else f"SELECT {text} AS x FROM t", self.tables)
            except NeedsSpark:
                continue
            if wanted not in self.fitting[form]:
                self.fitting[form].append(wanted)
            self.type = found.schema[0].dataType
            if entry in QUERY_FORMS:
                return Case(text, QUERY, table, entry)
            return Case(text, GROUP if found.has_one_row else ROW, table, entry, self.has_a_name(text))
        return None

    def has_a_name(self, text):
        with suppress(NeedsSpark):
            return bool(rewrite(f"SELECT {text} FROM t", self.tables))
        return False

    def remember(self, case):
        if case.shape == ROW and not re.search(" OVER |SELECT|UUID", case.text) and len(case.text) < MAX_LENGTH:
            self.made[self.type.typeName()].append(f"({case.text})")


def run(session, cases):
    """For each case its type and values, or the error's text."""
    try:
        rows = session.sql(query_of(cases))
        if cases[0].shape == QUERY:
            return [
                (
                    rows.schema.simpleString(),
                    sorted(zip(*plain_columns(arrow_of(session, rows)), strict=True), key=repr),
                )
            ]
        keys, *columns = plain_columns(arrow_of(session, rows))
    except Exception as error:
        if (cause := str(error) if isinstance(error, NeedsSpark) else session.explain(error)) is None:
            raise
        half = len(cases) // 2
        return run(session, cases[:half]) + run(session, cases[half:]) if half else [cause]
    order = sorted(range(len(keys)), key=lambda row: repr(keys[row]))
    kinds = [each.simpleString() for each in rows.schema][1:]
    return [(kind, [(values[row],) for row in order]) for kind, values in zip(kinds, columns, strict=True)]


def agree(case, native, spark, largest=0.0):
    """A sum of doubles may differ in its last digits, or in those of its largest term."""
    margin = max(1e-13, largest * 1e-15)

    def same(one, other):
        is_sum = isinstance(one, float) and isinstance(other, float) and re.search(SUMS, case.text)
        if isinstance(one, float) and one == other and re.search("MIN|MAX", case.text):  # Of 0.0 and -0.0, either.
            return True
        return repr(one) == repr(other) or (is_sum and math.isclose(one, other, rel_tol=1e-11, abs_tol=margin))

    if isinstance(spark, str) or native[0] != spark[0] or len(native[1]) != len(spark[1]):
        return False
    return all(same(*cells) for rows in zip(native[1], spark[1], strict=True) for cells in zip(*rows, strict=True))


def use_table(session, file):
    session.register("t", session.files.read("parquet", file_set(file), None, {}))


def compare(count, seed, folder, only=""):
    """`only` is a pattern for the forms to take."""
    chance, findings, files = random.Random(seed), Findings(), [folder / f"{n}.parquet" for n in range(TABLES)]
    for number, file in enumerate(files):
        pq.write_table(random_table(chance, extreme=(0, 0, 0.1, 0.5)[number % 4]), file)
    generator = Generator(chance, from_arrow_schema(pq.read_schema(files[0]), prefer_timestamp_ntz=True))
    forms = [(entry, form) for entry, rule in RULES.items() for form in rule.forms]
    forms += [(form, form) for form in QUERY_FORMS]
    forms = [each for each in forms if re.search(only, each[1])]
    chance.shuffle(forms)
    natively, forms, worked = {}, cycle(forms), set()
    with closing(native_session()) as session:
        for table, file in enumerate(files):
            use_table(session, file)
            generator.made = defaultdict(list)
            while len(natively) < count * (table + 1) // TABLES:
                entry, form = next(forms)
                if (case := generator.case(entry, form, table)) is None:
                    findings.never_accepted.add(form)
                    forms = chain([(entry, form)] * (entry not in worked and chance.random() < 0.9), forms)
                elif case not in natively:
                    [natively[case]] = run(session, [case])
                    if not isinstance(natively[case], str):
                        generator.remember(case)
                        worked.add(entry)
                    elif entry not in worked and chance.random() < 0.9:
                        # Other types next time: these may never give a value.
                        generator.fitting[form].clear()
                        forms = chain([(entry, form)], forms)
    judge_on_spark(findings, natively, files)
    return findings


def judge_on_spark(findings, natively, files):
    groups = defaultdict(list)
    for case, outcome in natively.items():
        groups[case.table, case.shape, case if isinstance(outcome, str) or case.shape == QUERY else None].append(case)
    with closing(spark_session()) as session:
        session.spark.conf.set("spark.sql.shuffle.partitions", "2")
        for table, file in enumerate(files):
            use_table(session, file)
            for cases in (cases for key, cases in groups.items() if key[0] == table):
                for start in range(0, len(cases), PER_QUERY):
                    some = cases[start : start + PER_QUERY]
                    for case, spark in zip(some, run(session, some), strict=True):
                        judge(findings, session, case, natively[case], in_any_order(session, case, spark))


def in_any_order(session, case, spark):
    """Whether a sum of integers overflows on the way depends on Spark's order of adding, so it is asked again."""
    if not (case.text.startswith("SUM(") and isinstance(spark, str) and "long overflow" in spark):
        return spark
    return run(session, [replace(case, text=f"CAST(SUM(0BD + {case.text.removeprefix('SUM(')} AS BIGINT)")])[0]


def largest_term(session, case):
    """Of a sum or a mean, whose terms may cancel."""
    if not re.match(r"(TRY_)?(SUM|AVG|MEAN)\(", case.text):
        return 0.0
    depths = accumulate((each == "(") - (each == ")") for each in case.text)
    opening = case.text.index("(")
    closing = next(at for at, depth in enumerate(depths) if at > opening and depth == 0)
    term = case.text[opening + 1 : closing].removeprefix("DISTINCT ")
    sizes = session.spark.sql(f"SELECT ABS(TRY_CAST({term} AS DOUBLE)) FROM t").collect()
    return max((size for (size,) in sizes if size and math.isfinite(size)), default=0.0)


def judge(findings, session, case, native, spark):
    if isinstance(native, str):
        outcome = "both fail" if isinstance(spark, str) else "left to Spark"
        findings.fallbacks += [] if isinstance(spark, str) else [f"{case.text}: {native}"]
    elif agree(case, native, spark) or (
        not isinstance(spark, str) and agree(case, native, spark, largest_term(session, case))
    ):
        outcome = "equal"
        findings.proven.add(case.entry)
    else:
        outcome = "different"
        findings.differences.append(f"{query_of([case])} on table {case.table}\n  native {native}\n  Spark  {spark}")
    findings.outcomes[outcome] += 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(
            int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, Path(scratch), *sys.argv[3:]
        ).print_and_exit()
