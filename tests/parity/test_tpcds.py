"""TPC-DS's queries run natively, with Spark's names, types and values."""

from contextlib import closing

import pytest

from envelope_engine.runtime.native.database import QueryFailed
from support import tpcds
from support.parity import native_session, spark_session

# Its hundredth row ties with the next.
LEFT_TO_SPARK = {"59a"}


def test_every_statement_has_rules(tmp_path):
    tpcds.generate(tmp_path, 0.001)
    with closing(native_session()) as session:
        tpcds.use_tables(session, tmp_path)
        assert sum(bool(session.sql(query).columns) for _, query in tpcds.statements()) == 103


def results(session, folder):
    """Sorted, since rows that tie come in any order. A deviation's last digits follow the order of its rows."""
    with closing(session):
        tpcds.use_tables(session, folder)
        for name, query in tpcds.statements():
            rows = session.sql(query)
            if name in LEFT_TO_SPARK:
                if session.runtime == "native":
                    with pytest.raises(QueryFailed, match="tie"):
                        list(session.transfer.as_text(rows))
                continue
            kinds = [kind for _, kind in rows.dtypes]
            texts = (zip(row, kinds, strict=True) for row in session.transfer.as_text(rows))
            found = ([f"{float(v):.11g}" if v and kind == "double" else str(v) for v, kind in row] for row in texts)
            yield name, (rows.dtypes, sorted(found))


@pytest.mark.spark
@pytest.mark.differential
@pytest.mark.timeout(2400)
def test_each_query_agrees_at_scale_1(tmp_path):
    tpcds.generate(tmp_path, 1)
    native, spark = dict(results(native_session(), tmp_path)), dict(results(spark_session(), tmp_path))
    assert [name for name in spark if native[name] != spark[name]] == []
    assert sum(bool(rows) for _, rows in spark.values()) >= 85
