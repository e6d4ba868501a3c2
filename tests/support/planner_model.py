"""The event-time planners, one record at a time. A record has `key`, `time`, the values `a` and `b`, and `note`."""

NEVER = 253402214400000
VALUES, DATA = ("a", "b"), ("a", "b", "note")


def values_of(record):
    return [record[name] for name in VALUES]


def filled(record, source):
    return record | {name: source[name] for name in DATA if record[name] is None}


def event_time_upsert(table, batch):
    """`table` holds a record for each key."""
    for key in {record["key"] for record in batch}:
        latest = max((record for record in batch if record["key"] == key), key=lambda record: record["time"])
        stored = table.get(key)
        if stored is None or (latest["time"] >= stored["time"] and values_of(latest) != values_of(stored)):
            table[key] = latest
        elif latest["time"] > stored["time"]:
            table[key] = stored | {"time": latest["time"]}


def history(table, batch, carry):
    """`table` holds, for each key, its versions by time."""
    for key in {record["key"] for record in batch}:
        stored, arriving = table.get(key, {}), {record["time"]: record for record in batch if record["key"] == key}
        versions, previous = {}, None
        for time in sorted(stored.keys() | arriving.keys()):
            version = stored.get(time)
            if record := arriving.get(time):
                if version is None and previous and values_of(record) == values_of(previous):
                    continue
                record = filled(record, version) if carry and version else record
                version = version if version and values_of(record) == values_of(version) else record
            previous = versions[time] = filled(version, previous) if carry and previous else version
        table[key] = versions


def spans(table):
    """The rows of a history: key, time, a, b, note, from, to and flag."""
    rows = set()
    for versions in table.values():
        times = sorted(versions)
        for time, following in zip(times, [*times[1:], None], strict=True):
            end = NEVER if following is None else following - 1
            rows.add((*versions[time].values(), time, end, "N" if following is not None else "Y"))
    return rows


def bitemporal(states):
    """The rows that follow from the history at each system time: its own, then the system span."""
    done, since = [], {}
    for now, rows in states:
        done += [(*row[:-1], "N", since.pop(row), now - 1) for row in list(since) if row not in rows]
        since |= {row: now for row in rows if row not in since}
    return [*done, *((*row, start, NEVER) for row, start in since.items())]
