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
        if stored is None or (latest["time"], values_of(latest) != values_of(stored)) > (stored["time"], False):
            table[key] = latest


def history(known, batch, carry):
    """`known` holds, for each key, all its records by time."""
    for record in batch:
        own = known.setdefault(record["key"], {})
        earlier = own.get(record["time"])
        offered = filled(record, earlier) if carry and earlier else record
        own[record["time"]] = earlier if earlier and values_of(offered) == values_of(earlier) else offered


def spans(known, carry):
    """The rows of a history: key, time, a, b, note, from, to and flag."""
    rows = set()
    for records in known.values():
        versions = []
        for _, record in sorted(records.items()):
            if not versions or values_of(record) != values_of(versions[-1]):
                versions.append(filled(record, versions[-1]) if carry and versions else record)
        for version, following in zip(versions, [*versions[1:], None], strict=True):
            end = following["time"] - 1 if following else NEVER
            rows.add((*version.values(), version["time"], end, "N" if following else "Y"))
    return rows


def bitemporal(states):
    """The rows that follow from the history at each system time: its own, then the system span."""
    done, since = [], {}
    for now, rows in states:
        done += [(*row[:-1], "N", since.pop(row), now - 1) for row in list(since) if row not in rows]
        since |= {row: now for row in rows if row not in since}
    return [*done, *((*row, start, NEVER) for row, start in since.items())]
