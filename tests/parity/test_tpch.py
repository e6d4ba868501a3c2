"""All 22 TPC-H queries run natively, with Spark's results."""

from contextlib import closing

import pytest

from envelope_engine.runtime.native.session import NativeSession
from envelope_engine.runtime.session import FileSet
from support import tpch
from support.parity import spark_session


def results(session, folder):
    with closing(session):
        for file in folder.glob("*.parquet"):
            session.register(file.stem, session.read("parquet", FileSet([file]), None, {}))
        frames = (session.sql(tpch.query(number)) for number in range(1, 23))
        return [(rows.dtypes, [tuple(row) for row in session.as_text(rows)]) for rows in frames]


@pytest.mark.spark
def test_each_query_agrees(tmp_path):
    tpch.generate(tmp_path, 0.03)
    native, spark = results(NativeSession(), tmp_path), results(spark_session(), tmp_path)
    assert sum(bool(rows) for _, rows in spark) >= 21
    for number, (ours, expected) in enumerate(zip(native, spark, strict=True), 1):
        assert ours == expected, f"query {number}"
