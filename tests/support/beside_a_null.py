"""Each rule with one operand that fails and another that is null. Either runtime may then skip the first of them."""

import random
from contextlib import closing, suppress
from itertools import islice, permutations, product

import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import rewrite
from envelope_engine.runtime.native.sql.rules import RULES
from support.differential import ROW, Case, Generator, judge_on_spark, run, use_table
from support.parity import Findings, native_session, random_table

KINDS = ["INT", "STRING", "TIMESTAMP", "DOUBLE", "DECIMAL(9, 2)", "DATE", "BOOLEAN"]
FAILING, NULL = "CAST(TRIM(STRING(INT(CONCAT('x', id)))) AS {})", "CAST(NULLIF(STRING(id * 0), '0') AS {})"
CHOICES, PAIRS_OF_KINDS = 6, 3


def cases_of(generator, entry, form):
    def accepted(chosen, operands):
        for kinds in sorted(product(KINDS, repeat=2), key=lambda pair: pair[0] != pair[1]):
            one, other = (operand.format(kind) for operand, kind in zip(operands, kinds, strict=True))
            # Spark would compute an operand that stands twice before all else.
            text = generator.fill(chosen, [one, *(other.replace("'x'", f"'x{n}'") for n in range(5))])
            with suppress(NeedsSpark):
                if not rewrite(f"SELECT {text} AS x FROM t", generator.tables).has_one_row:
                    yield Case(text, ROW, 0, entry)

    holes = [f"{{{index}}}" for index in range(6)]
    for chosen in sorted({generator.fill(form, holes) for _ in range(CHOICES)}):
        for operands in permutations((FAILING, NULL)):
            yield from islice(accepted(chosen, operands), PAIRS_OF_KINDS)


def compare(folder):
    chance, findings, file = random.Random(0), Findings(), folder / "t.parquet"
    pq.write_table(random_table(chance, extreme=0), file)
    generator = Generator(chance, from_arrow_schema(pq.read_schema(file), prefer_timestamp_ntz=True))
    forms = {form: entry for entry, rule in RULES.items() for form in rule.forms if "{0}" in form and "{1}" in form}
    with closing(native_session()) as session:
        use_table(session, file)
        cases = (case for form, entry in forms.items() for case in cases_of(generator, entry, form))
        natively = {case: run(session, [case])[0] for case in cases}
    judge_on_spark(findings, {case: found for case, found in natively.items() if not isinstance(found, str)}, [file])
    return findings
