"""A step's `checks`: their time against the long form, and how well `usual` judges."""

import json
import sys
from datetime import date
from pathlib import Path

from lineitem_checks import DOMAINS, NUMBERS, OTHERS
from timing import Process, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, ROOT, command

from envelope_engine.quality.bands import band_for

sys.path.append(str(ROOT / "tests"))

from support.pipelines import check, metric, read
from support.series import verdicts_on_series

COUNT = 200


def _pairs() -> list[tuple[dict, dict]]:
    """Each short check, and the metric that one would write for it."""
    names = [*NUMBERS, *(f"l_{name}" for name in OTHERS.split())]
    pairs = [({"not_null": name}, metric("", "NULL_VALUES", "t", name)) for name in names]
    for name, values in (DOMAINS | {"l_shipmode": [*DOMAINS["l_shipmode"], "MAIL", "FOB", "REG AIR"]}).items():
        pairs.append(({"accepted": {name: values}}, metric("", "STRING_OUT_DOMAIN", "t", name, domain=values)))
    for number in range(COUNT - len(pairs)):
        condition = f"{NUMBERS[number % 4]} < {200_000 + number}"
        counting = f"count_if(({condition}) IS NOT TRUE)"
        pairs.append(({"every_row": condition}, metric("", "CUSTOM_SQL", "t", expression=counting)))
    return pairs


def short_checks(folder: Path) -> None:
    command(folder, ENVELOPE.with_name("tpchgen-cli"), "parquet", "--scale-factor=1", "--tables=lineitem")()
    short, metrics = zip(*_pairs(), strict=True)
    quality = {
        "metrics": [each | {"id": f"m{n}"} for n, each in enumerate(metrics)],
        "checks": [check(f"c{n}", "EQUAL_TO", f"m{n}", 0, blocking=True) for n in range(COUNT)],
    }
    table = read("lineitem.parquet")
    forms = {"long": {"steps": {"t": table}, "quality": quality}, "short": {"steps": {"t": table | {"checks": short}}}}
    for name, spec in forms.items():
        (folder / f"{name}.json").write_text(json.dumps(spec))
    seconds = race({name: Process(folder, ENVELOPE, "run", f"{name}.json", "--runtime", "native") for name in forms}, 5)
    print_heading("TPC-H's lineitem at scale 1", "Long form", "Short form", "Short over long")
    print_row(f"{COUNT} checks", *map(median, seconds.values()), ratio(seconds["short"], seconds["long"]))


def _within_the_band(day: date, history: dict[date, float], value: float) -> bool:
    band = band_for(day, history)
    return band is None or band.low <= value <= band.high


def _near_the_average(_: date, history: dict[date, float], value: float) -> bool:
    """AVERAGE_BOUND_FULL_CHECK, with a window of 7 and a threshold of 0.2."""
    average = sum(list(history.values())[-7:]) / 7
    return abs(value - average) <= 0.2 * average


def usual(_: Path) -> None:
    print_heading("Alarms on", "Normal days", "Days 30% low", "Days 30% high")
    for name, passes in (("`usual`", _within_the_band), ("The last week's average, within 20%", _near_the_average)):
        print_row(name, *(f"{share:.1%}" for share in verdicts_on_series(passes, seed=2027, series=200).values()))
