"""All 22 TPC-H queries run natively, with Spark's results."""

from contextlib import closing

import pytest

from support import tpch
from support.parity import file_set, native_session, spark_session


def results(session, folder):
    with closing(session):
        for file in folder.glob("*.parquet"):
            session.register(file.stem, session.files.read("parquet", file_set(file), None, {}))
        frames = (session.sql(tpch.query(number)) for number in range(1, 23))
        return [(rows.dtypes, [tuple(row) for row in session.transfer.as_text(rows)]) for rows in frames]


@pytest.mark.spark
@pytest.mark.soak
def test_each_query_agrees(tmp_path):
    tpch.generate(tmp_path, 0.03)
    native, spark = results(native_session(), tmp_path), results(spark_session(), tmp_path)
    assert sum(bool(rows) for _, rows in spark) >= 21
    for number, (ours, expected) in enumerate(zip(native, spark, strict=True), 1):
        assert ours == expected, f"query {number}"
