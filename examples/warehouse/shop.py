"""Makes up one day of a shop: shop.py DAY [whole|half|none]. That word says how much of the sales file arrives.

It adds the day's changes to `customer_changes` at $SHOP_URL, once, and writes out/landing/2026-03-DAY.csv.gz.
"""

import csv
import gzip
import os
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg

CITIES, CUSTOMERS, SALES = ["Lund", "Oslo", "Turku", "Graz"], 50, 200
# From this day on, customers have a tier and sales a channel.
WIDER_FROM = 3


def midnight(day):
    return datetime(2026, 3, day, tzinfo=UTC)


def changes_of(day):
    """Each as lsn, op, changed_at, id, city and tier."""
    chance, start = random.Random(day), midnight(day)
    if day == 1:
        return [(n, "I", start, n, chance.choice(CITIES), None) for n in range(CUSTOMERS)]
    # The first is committed late, with a time before the last of the day before.
    times = [start - timedelta(minutes=5), *(start + timedelta(hours=chance.randrange(23)) for _ in range(20))]
    return [
        (
            day * 100 + n,
            "D" if chance.random() < 0.15 else "U",
            at,
            chance.randrange(CUSTOMERS),
            chance.choice(CITIES),
            chance.choice(["gold", "plain"]) if day >= WIDER_FROM else None,
        )
        for n, at in enumerate([*times, start + timedelta(hours=23, minutes=59)])
    ]


def sales_of(day):
    chance = random.Random(-day)
    return [
        {
            "sale": day * 1000 + n,
            "sold_at": (midnight(day) + timedelta(minutes=chance.randrange(23 * 60))).isoformat(),
            "customer": chance.randrange(CUSTOMERS),
            "cents": chance.randrange(100, 9000),
        }
        | ({"channel": chance.choice(["web", "store"])} if day >= WIDER_FROM else {})
        for n in range(SALES)
    ]


def main(day, delivery="whole"):
    with psycopg.connect(os.environ["SHOP_URL"].removeprefix("jdbc:")) as database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS customer_changes "
            "(lsn bigint PRIMARY KEY, op text, changed_at timestamptz, id bigint, city text)"
        )
        if day >= WIDER_FROM:
            database.execute("ALTER TABLE customer_changes ADD COLUMN IF NOT EXISTS tier text")
        width = 6 if day >= WIDER_FROM else 5
        insert = f"INSERT INTO customer_changes VALUES ({', '.join(['%s'] * width)}) ON CONFLICT DO NOTHING"
        database.cursor().executemany(insert, [change[:width] for change in changes_of(day)])
    if sales := sales_of(day)[: {"whole": SALES, "half": SALES // 2, "none": 0}[delivery]]:
        Path("out/landing").mkdir(parents=True, exist_ok=True)
        with gzip.open(f"out/landing/{midnight(day).date()}.csv.gz", "wt", newline="") as file:
            writer = csv.DictWriter(file, list(sales[0]))
            writer.writeheader()
            writer.writerows(sales)


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
