"""Fitting a value to a table's narrower column: both runtimes keep the same values, and refuse the same."""

import random
from contextlib import closing, suppress
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.native.database import QueryFailed
from envelope_engine.sdk import schema_cast
from envelope_engine.sdk.evolution import holds
from envelope_engine.sdk.schema_cast import SECOND_DIGITS, TIMES, fit_value
from support.parity import arrow_of, file_set, native_session, plain_columns, random_table, spark_session

NUMBERS = [T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType(), T.FloatType(), T.DoubleType()]
NUMBERS += [T.DecimalType(5, 0), T.DecimalType(9, 2), T.DecimalType(20, 0), T.DecimalType(38, 18)]
COLUMNS = {
    T.NumericType: [T.StructField("to", kind) for kind in NUMBERS],
    TIMES: [T.StructField("to", kind()) for kind in TIMES]
    + [T.StructField("to", kind(), True, {SECOND_DIGITS: digits}) for kind in TIMES[1:] for digits in (0, 3)],
}


def fitted(session, rows, pairs):
    context = SimpleNamespace(step="a", table=None)
    values = [fit_value(context, given, wanted).alias(f"c{n}") for n, (given, wanted) in enumerate(pairs)]
    return [list(map(repr, column)) for column in plain_columns(arrow_of(session, rows.select(*values)))]


@pytest.mark.spark
@pytest.mark.parametrize("extreme", [0, 0.5])
def test_a_value_fits_a_column_on_both_runtimes_or_on_neither(extreme, monkeypatch):
    # A refusal becomes a null, so that one query judges every row.
    monkeypatch.setattr(schema_cast, "raise_in_step", lambda *_: F.lit(None))
    pq.write_table(random_table(random.Random(1), extreme, rows=60), "in.parquet")
    pairs, natively = [], []
    with closing(native_session()) as session:
        rows = session.files.read("parquet", file_set("in.parquet"), None, {})
        for given in rows.schema:
            for wanted in (each for kind in COLUMNS if isinstance(given.dataType, kind) for each in COLUMNS[kind]):
                with suppress(NeedsSpark, QueryFailed):  # Spark then takes the run.
                    natively += fitted(session, rows, [(given, wanted)])
                    pairs.append((given, wanted))
    with closing(spark_session()) as session:
        on_spark = fitted(session, session.files.read("parquet", file_set("in.parquet"), None, {}), pairs)
    assert [pair for pair, *both in zip(pairs, natively, on_spark, strict=True) if both[0] != both[1]] == []
    narrowing = [pair for pair in pairs if not holds(pair[1].dataType, pair[0].dataType)]
    assert len(narrowing) >= 90
