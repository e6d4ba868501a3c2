"""Mangled files end in a clear error or in a pipeline: never in a traceback or a hang."""

import copy
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.formulas import evaluate, references_of
from envelope_engine.spec.formats.placeholders import fill_sql
from support.pipelines import ROOT, command, save
from support.soak import short_and_long

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
PIECES = [
    *"{}[]:=,\"'$#&*!|>-.\\\t\n\r\0é\ufeff ",
    "${a}",
    "${?",
    '"""',
    "null",
    "+=",
    "<<: ",
    "include ",
    "\ud7ff",
    "9" * 30,
]
VALUES = [
    None,
    True,
    -1,
    0,
    10**17,
    "",
    " ",
    "${",
    "${a}",
    "$${a}",
    "a.b",
    "\0",
    "é" * 300,
    [],
    [[]],
    [None],
    {},
    {"": 1},
]
VALUES += [{"type": "loop"}, {"type": []}, {"dependencies": [{}]}, ["orders", "orders"], "orders", "nan", "1e999"]
DATAQUALITY = """Databases: [{id: d, subtype: SQLITE, config: {host: a.db}}]
Sources: [{id: A, type: HDFS, path: "a{{yyyyMM}}", fileType: fixed, fieldLengths: ["a:2"]}
{id: B, type: TABLE, database: d, table: t}]
VirtualSources: [{id: V, type: JOIN, parentSources: [A, B], joiningColumns: [a], joinType: inner}]
Metrics: [{id: 1, name: TOP_N, config: {file: V, columns: [a], params: {targetNumber: 2}}}]
ComposedMetrics: [{id: c, formula: "$1_1 * (2 ^ 3)"}]
Checks: [{id: k, type: snapshot, subtype: EQUAL_TO, config: {metrics: [c], params: {threshold: 1}}}]
Targets: [{type: SYSTEM, id: s, checkList: [k], mailingList: ["a@example.com"]}]"""
SEEDS = {
    "a.yaml": (ROOT / "examples/orders/pipeline.yaml").read_text(),
    "a.conf": (ROOT / "examples/traffic/traffic.conf").read_text(),
    "dq.conf": DATAQUALITY,
    "a.properties": "steps.a.input.type=hive\nsteps.a.input.table : a\nsteps.a.print.data.enabled=true\n",
}


def mangled(text, chance):
    for _ in range(chance.randint(1, 3)):
        at, start = chance.randrange(len(text) + 1), chance.randrange(len(text) + 1)
        new = chance.choice([chance.choice(PIECES), "", text[start : start + chance.randint(1, 40)]])
        text = text[:at] + new + text[at + chance.choice([0, 1, chance.randint(1, 30)]) :]
    return text


@pytest.mark.parametrize("name", SEEDS)
@short_and_long("rounds", ROUNDS // 4, ROUNDS)
def test_mangled_text(name, rounds):
    chance, codes = random.Random(name), set()
    for _ in range(rounds):
        Path(name).write_text(mangled(SEEDS[name], chance), newline="")
        codes |= {command(verb, name).exit_code for verb in ("validate", "convert")}
    assert codes == {0, 2}


@short_and_long("rounds", ROUNDS, 3 * ROUNDS)
def test_values_of_the_wrong_shape(rounds):
    def places(tree):
        children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
        return [place for key, child in children for place in [(tree, key), *places(child)]]

    chance, codes, clean = random.Random(1), set(), list(yaml.safe_load_all(SEEDS["a.yaml"]))
    for _ in range(rounds):
        documents = copy.deepcopy(clean)
        for parent, key in chance.sample(places(documents), 2):
            parent[key] = copy.deepcopy(chance.choice(VALUES))
        codes.add(command("validate", save(*documents)).exit_code)
    assert codes == {0, 2}


def test_mangled_formulas_and_queries():
    chance, evaluated = random.Random(2), 0
    for _ in range(20 * ROUNDS):
        formula = mangled("($a + 2.5) * -$b ^ 2 / (1 - $c)", chance)
        with suppress(ValueError, ArithmeticError):
            evaluated += isinstance(evaluate(formula, dict.fromkeys(references_of(formula), 3.0)), float)
        query = mangled("""SELECT '${a}', r"${a}", `${a}` /* ${a} */ FROM ${a} -- '""", chance)
        with suppress(ConfigError):
            assert fill_sql(query, lambda _: None) == query or "$${" in query
    assert evaluated
