"""Change feeds, and the tables that follow from their records as a set, in no order of arrival."""

import random
from itertools import groupby, pairwise

import pyarrow as pa

from support.planner_model import NEVER

SCHEMA = pa.schema({"key": pa.int64(), "time": pa.int64(), "lsn": pa.int64(), "value": pa.string(), "op": pa.string()})
CDC = {"delete.when": "op = 'D'", "fields.sequence": ["lsn"]}


def feed(*rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def random_records(rng: random.Random, keys):
    """Few values, so that there are many repeats. Some instants have several records."""
    return [
        (key, time * 10, lsn, rng.choice(["x", "x", "y", None]), rng.choice("UUUD"))
        for key in range(keys)
        for time in rng.sample(range(8), rng.randrange(1, 8))
        for lsn in rng.sample(range(9), rng.choice([1, 1, 1, 3]))
    ]


def batches_of(rng, records, count):
    """Shuffled, and with a third of the records twice."""
    shuffled = [*records, *rng.sample(records, len(records) // 3)]
    rng.shuffle(shuffled)
    cuts = [0, *sorted(rng.sample(range(1, len(shuffled)), count - 1)), None]
    return [shuffled[start:end] for start, end in pairwise(cuts)]


def _by_key(records):
    last_of_instant = {record[:2]: record for record in sorted(records, key=lambda record: record[:3])}
    return [list(own) for _, own in groupby(last_of_instant.values(), key=lambda record: record[0])]


def current(records):
    return sorted((own[-1] for own in _by_key(records) if own[-1][4] != "D"), key=repr)


def spans(records):
    """Each version's record, and then its start, end and flag."""
    rows = []
    for own in _by_key(records):
        changes = [next(same) for _, same in groupby(own, key=lambda r: "deleted" if r[4] == "D" else r[3])]
        for record, following in zip(changes, [*changes[1:], None], strict=True):
            if record[4] != "D":
                rows.append((*record, record[1], *((following[1] - 1, "N") if following else (NEVER, "Y"))))
    return sorted(rows, key=repr)
