"""examples/warehouse, against the same tables computed in plain Python."""

import runpy
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import groupby
from types import SimpleNamespace
from urllib.parse import quote

from support.pipelines import ROOT, command
from support.stores import delta_rows

EXAMPLE = ROOT / "examples" / "warehouse"
NEVER = datetime(9999, 12, 31, tzinfo=UTC)


def versions_of(changes):
    """Each as id, city, tier, start and end."""
    last_of_instant = {(c[3], c[2]): c for c in sorted(changes, key=lambda c: (c[3], c[2], c[0]))}
    found = []
    for _, own in groupby(last_of_instant.values(), key=lambda change: change[3]):
        starts = [next(same) for _, same in groupby(own, key=lambda c: "deleted" if c[1] == "D" else c[4:])]
        ends = [*(change[2] - timedelta(microseconds=1) for change in starts[1:]), NEVER]
        found += [(*c[3:], c[2], end) for c, end in zip(starts, ends, strict=True) if c[1] != "D"]
    return found


def test_five_days_with_a_new_column_two_bad_deliveries_and_a_backfill(postgres, postgres_server, monkeypatch):
    shop, login = SimpleNamespace(**runpy.run_path(EXAMPLE / "shop.py")), postgres.options()
    password = quote(postgres_server.password, safe="")
    monkeypatch.setenv("SHOP_URL", f"{login['url']}?user={login['username']}&password={password}")
    for day, delivery in enumerate(["whole", "whole", "whole", "none", "half"], 1):
        shop.main(day, delivery)
        done = command("run", EXAMPLE / "pipeline.yaml", "--date", f"2026-03-0{day}")
        assert "Runtime: native" in done.output
        assert done.exit_code == (0 if delivery == "whole" else 3), done.output
    shop.main(4)
    done = command("run", EXAMPLE / "pipeline.yaml", "--from", "2026-03-02", "--to", "2026-03-04")
    assert done.exit_code == 0, done.output

    versions = versions_of([change for day in range(1, 6) for change in shop.changes_of(day)])
    names = ("id", "city", "tier", "valid_from", "valid_to")
    stored = {row["customer_key"]: tuple(row[name] for name in names) for row in delta_rows("out/lake/customers")}
    assert Counter(stored.values()) == Counter(versions)

    facts, revenue = {}, Counter()
    for sale in (sale for day in range(1, 5) for sale in shop.sales_of(day)):
        at = datetime.fromisoformat(sale["sold_at"])
        version = next((v for v in versions if v[0] == sale["customer"] and v[3] <= at <= v[4]), None)
        facts[sale["sale"]] = (at.date(), sale.get("channel"), version)
        revenue[at.date(), version and version[1]] += sale["cents"]
    found = delta_rows("out/lake/facts")
    assert len(found) == len(facts)
    assert {row["sale"]: (row["day"], row["channel"], stored.get(row["customer_key"])) for row in found} == facts
    assert sorted(postgres("SELECT day, city, cents FROM revenue"), key=repr) == sorted(
        ((*key, cents) for key, cents in revenue.items()), key=repr
    )
