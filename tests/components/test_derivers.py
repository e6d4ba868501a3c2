import hashlib
from pathlib import Path

import pytest

from support.parity import spark_session
from support.pipelines import derive, fail, flat, pipeline, rows, sql, succeed, table, write

pytestmark = pytest.mark.spark


def values(columns, *records):
    return sql(f"SELECT * FROM VALUES {', '.join(records)} AS t({columns})")


PEOPLE = values("id, `full.name`", "(1, 'Ana')", "(2, 'Bo')", "(2, 'Bo')", "(NULL, 'Cy')")
PETS = values("pet, id", "('cat', 1)", "('dog', 1)", "('eel', NULL)")


def deriving(kind, sources=None, **options):
    sources = sources or {"people": PEOPLE}
    return pipeline(sources | {"result": derive(kind, *sources, **options) | write()})


def derived(kind, sources=None, **options):
    succeed(deriving(kind, sources, **options))
    return sorted(rows(), key=repr)


def test_passthrough_joins_rows_by_column_name():
    sources = {
        "a": values("x, y", "(1, 'a')"),
        "b": values("Y, x", "('b', 2)"),
        "c": values("x, y", "(NULL, 'c'), (1, 'a')"),
    }
    assert derived("passthrough", sources) == [(1, "a"), (1, "a"), (2, "b"), (None, "c")]
    assert "have different columns" in fail(deriving("passthrough", {"people": PEOPLE, "pets": PETS}))


def test_select():
    assert derived("select", **{"include-fields": ["full.name", "ID"]})[0] == ("Ana", 1)
    assert derived("select", **{"exclude-fields": ["full.name"]}) == [(1,), (2,), (2,), (None,)]
    assert "did you mean 'full.name'?" in fail(deriving("select", **{"exclude-fields": ["fullname"]}))


def test_distinct_needs_to_know_its_step():
    both = {"people": PEOPLE, "pets": PETS}
    assert derived("distinct", both, step="people") == [(1, "Ana"), (2, "Bo"), (None, "Cy")]
    assert "'step' is required with 2 data steps" in fail(deriving("distinct", both), code=2)
    assert "there is no step 'pet'; did you mean 'pets'?" in fail(deriving("distinct", both, step="pet"), code=2)


def test_exclude():
    options = {"compare": "people", "with": "pets", "field.names": ["id"]}
    assert derived("exclude", {"people": PEOPLE, "pets": PETS}, **options) == [(2, "Bo"), (2, "Bo"), (None, "Cy")]


def test_in_list():
    assert derived("in-list", field="id", values={"literal": [1, 9_000_000_000]}) == [(1, "Ana")]
    assert derived("in-list", field="full.name", values={"literal": ["Cy", "x') OR ('1'='1"]}) == [(None, "Cy")]
    reference = {"reference": {"step": "pets", "field": "id", "batch-size": 1}}
    assert derived("in-list", {"people": PEOPLE, "pets": PETS}, step="people", field="id", values=reference) == [
        (1, "Ana")
    ]
    assert "set 'field' to one of id, full.name" in fail(deriving("in-list", values={"literal": [1]}))


def test_nest_keeps_every_row():
    options = {"nest": {"into": "people", "from": "pets"}, "key.field.names": ["id"], "nested.field.name": "pets"}
    nested = derived("nest", {"people": PEOPLE, "pets": PETS}, **options)
    assert [(name, sorted(pet["pet"] for pet in pets)) for _, name, pets in nested] == [
        ("Ana", ["cat", "dog"]),
        ("Bo", []),
        ("Bo", []),
        ("Cy", ["eel"]),
    ]
    stray = values("pet, id", "('cat', 7)")
    assert "'pets' has rows with the key {7}, which 'people' lacks" in fail(
        deriving("nest", {"people": PEOPLE, "pets": stray}, **options)
    )


def test_pivot():
    facts = ["(1, 'town', 'Oslo')", "(1, 'a.b', 'x')", "(2, 'town', 'Rome')", "(2, 'town', 'Rome')"]
    options = {
        "step.name": "f",
        "entity.key.field.names": ["id"],
        "pivot": {"key.field.name": "k", "value.field.name": "v"},
    }
    assert derived("pivot", {"f": values("id, k, v", *facts)}, **options) == [(1, "x", "Oslo"), (2, None, "Rome")]
    assert table().column_names == ["id", "a.b", "town"]
    static = {"pivot.keys": {"source": "static", "list": ["town", "none"]}}
    assert derived("pivot", {"f": values("id, k, v", *facts)}, **options, **static) == [
        (1, "Oslo", None),
        (2, "Rome", None),
    ]
    error = fail(deriving("pivot", {"f": values("id, k, v", *facts, "(2, 'town', 'Bern')")}, **options))
    assert "the entity {2} has different values for the key 'town'" in error


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def test_hash_spells_values_as_java_does():
    record = "('é', NULL, 1e7D, true, TIMESTAMP '2020-01-02 03:04:05', CAST(0 AS DECIMAL(10, 8)), DATE '2020-01-02')"
    source = {"a": values("s, n, d, b, t, m, day", record.replace("NULL", "int(NULL)"))}
    assert derived("hash", source)[0][-1] == md5("é__NULL__1.0E7true2020-01-02 03:04:05.00E-82020-01-02")
    options = {"include-fields": ["n", "s"], "delimiter": "|", "null-string": "-", "hash-field": "h"}
    assert derived("hash", source, **options)[0][-1] == md5("é|-|")
    assert derived("hash", source, **{"exclude-fields": ["s", "n", "d", "t", "m", "day"]})[0][-1] == md5("true")
    assert "set hash-field to another name" in fail(deriving("hash", source, **{"hash-field": "S"}))


def test_latest():
    source = {
        "a": values(
            "k, v, t",
            "(1, 'old', 1)",
            "(1, 'new', 2)",
            "(1, 'none', NULL)",
            "(NULL, 'x', NULL)",
            "(2, 'a', 5)",
            "(2, 'a', 5)",
        )
    }
    assert derived("latest", source, **{"key-fields": ["k"], "timestamp-field": "t"}) == [
        (1, "new", 2),
        (2, "a", 5),
        (None, "x", None),
    ]


def test_parse_json():
    good = {"a": values("j, id", """('{"n": 1, "s": "x"}', 1)""", "(NULL, 2)")}
    bad = {"a": values("j, id", """('{"n": "many"}', 1)""")}
    options = {"field": "j", "schema": flat(n="int", s="string")}
    assert derived("parse-json", good, **options) == [(1, 1, "x"), (2, None, None)]
    assert derived("parse-json", good, **options, **{"as-struct": True, "struct-field": "p"})[0] == (
        1,
        {"n": 1, "s": "x"},
    )
    shouting = {"a": values("j, id", """('{"N": 1}', 1)""")}
    assert "the field 'n' is in another letter case" in fail(deriving("parse-json", shouting, **options))
    assert "Malformed records" in fail(deriving("parse-json", bad, **options))
    assert derived("parse-json", bad, **options, option={"mode": "PERMISSIVE"}) == [(1, None, None)]
    assert "two columns named 'id'" in fail(deriving("parse-json", good, field="j", schema=flat(id="int")))


@pytest.mark.soak
def test_sparkml():
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import StringIndexer

    training = spark_session().sql("SELECT * FROM VALUES ('Bo'), ('Bo'), ('Ana') AS t(name)")
    Pipeline(stages=[StringIndexer(inputCol="name", outputCol="index")]).fit(training).save(
        str(Path("model").resolve())
    )
    assert derived("sparkml", {"a": values("name", "('Ana')", "('Bo')")}, **{"model-path": "model"}) == [
        ("Ana", 1.0),
        ("Bo", 0.0),
    ]
    assert "is not the folder of a saved" in fail(deriving("sparkml", **{"model-path": "absent"}))


CHECKED = values(
    "name, age, share, text",
    "('Ana', 30, 0.1F, '5')",
    "('ana\\n', NULL, 0.2F, 'five')",
    "(NULL, 151, float('NaN'), NULL)",
)
ROW_RULES = {
    "filled": ({"type": "checknulls", "fields": ["name", "age"]}, [True, False, False]),
    "listed": ({"type": "enum", "fields": ["name"], "values": ["ANA"]}, [False, False, False]),
    "any_case": (
        {"type": "enum", "fields": ["name"], "values": ["ANA"], "case-sensitive": False},
        [True, False, False],
    ),
    "numbers": ({"type": "enum", "fields": ["age"], "values": [30, 151], "fieldtype": "int"}, [True, False, True]),
    "human": ({"type": "range", "fields": ["age"], "range": [0, 150]}, [True, False, False]),
    "or_null": (
        {"type": "range", "fields": ["age", "text"], "range": [5, 151], "ignore-nulls": True},
        [True, False, True],
    ),
    "exact": ({"type": "range", "fields": ["share"], "range": [0, "0.1"], "fieldtype": "float"}, [True, False, False]),
    "whole": ({"type": "regex", "fields": ["name"], "regex": "A|[a-zA-Z]+"}, [True, False, False]),
}


def test_dq_row_rules():
    succeed(
        deriving(
            "dq",
            {"a": CHECKED},
            scope="row",
            resultsfield="r",
            rules={name: rule for name, (rule, _) in ROW_RULES.items()},
        )
    )
    results = [dict(pairs) for pairs in table()["r"].to_pylist()]
    assert {name: [row[name] for row in results] for name in ROW_RULES} == {
        name: e for name, (_, e) in ROW_RULES.items()
    }


def test_dq_dataset_rules():
    schema = flat(name="string", age="int")
    rules = {
        "three": ({"type": "count", "expected.literal": 3}, True),
        "as_said": ({"type": "count", "expected.dependency": "said"}, False),
        "has_fields": ({"type": "checkschema", "schema": schema}, True),
        "only_those": ({"type": "checkschema", "schema": schema, "exactmatch": True}, False),
        "other_type": ({"type": "checkschema", "schema": flat(age="long")}, False),
        "all_filled": ({"type": "checknulls", "fields": ["share"]}, True),
        "all_human": (ROW_RULES["human"][0], False),
    }
    sources = {"a": CHECKED, "said": sql("SELECT 4L")}
    found = derived(
        "dq", sources, scope="dataset", dataset="a", rules={name: rule for name, (rule, _) in rules.items()}
    )
    assert (table().column_names, dict(found)) == (["name", "result"], {name: e for name, (_, e) in rules.items()})
    assert derived("dq", {"a": CHECKED}, scope="dataset", rules={"r": rules["has_fields"][0]}) == [("r", True)]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"type": "count", "expected.literal": 1}, "needs scope = dataset"),
        ({"type": "range", "fields": ["age"], "range": ["0.5", 2]}, "for fractions, set it to double"),
        ({"type": "range", "fields": ["age"], "range": [2, 1]}, "lowest number first"),
    ],
)
def test_dq_refuses_rules_that_cannot_mean_what_they_say(rule, message):
    assert message in fail(deriving("dq", scope="row", rules={"r": rule}), code=2)


def test_join_prefixes_the_other_columns_and_never_matches_null():
    sources, keys = {"people": PEOPLE, "pets": PETS}, {"field.names": ["id"]}
    assert derived("join", sources, **keys) == [(1, "Ana", "cat"), (1, "Ana", "dog")]
    assert table().column_names == ["id", "l_full.name", "r_pet"]
    assert derived("join", sources, how="leftanti", **keys) == [(2, "Bo"), (2, "Bo"), (None, "Cy")]
