"""Every metric in plain Python, written apart from the engine. Columns are lists of text or None."""

import math
import re
import statistics
from collections import Counter
from datetime import UTC, date, datetime
from fractions import Fraction

NOW = datetime(2025, 1, 2, tzinfo=UTC)
PARAMS = {
    "GET_QUANTILE": {"targetSideNumber": 0.9},
    "GET_PERCENTILE": {"targetSideNumber": 0},
    "NUMBER_IN_DOMAIN": {"domain": [0, "1.5"]},
    "NUMBER_OUT_DOMAIN": {"domainSet": "0:1.5"},
    "NUMBER_VALUES": {"compareValue": 7},
    "STRING_IN_DOMAIN": {"domain": ["é", "", "7"]},
    "STRING_OUT_DOMAIN": {"domain": ["é", "", "7"]},
    "STRING_VALUES": {"compareValue": "😀"},
    "REGEX_VALUES": {"regex": r"\d|[a-z].?"},
    "FORMATTED_DATE": {"dateFormat": "yyyy-MM-dd"},
    "FORMATTED_NUMBER": {"precision": 3, "scale": 1},
    "FORMATTED_STRING": {"length": 1},
    "TOP_N": {"targetNumber": 2},
    "DAY_DISTANCE": {"dateFormat": "yyyy-MM-dd", "threshold": 2},
    "LEVENSHTEIN_DISTANCE": {"threshold": 0.5},
    "REFERENTIAL_INTEGRITY": {"referenceFile": "a", "referenceColumns": ["y"]},
    "CUSTOM_SQL": {"expression": "count_if(x = y)"},
    "UNACCEPTED_VALUES": {"domain": ["7", "1.5"]},
    "FAILING_ROWS": {"expression": "x = y"},
}


def number(text):
    return Fraction(text.strip()) if text and re.fullmatch(r" *-?[0-9]+(\.[0-9]+)? *", text) else None


def day(text):
    try:
        return date.fromisoformat(text) if text and re.fullmatch(r"[0-9-]{10}", text) else None
    except ValueError:
        return None


def edits(one, other):
    row = list(range(len(other) + 1))
    for i, a in enumerate(one, 1):
        previous, row = row, [i]
        for j, b in enumerate(other, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (a != b)))
    return row[-1]


def are_near(one, other):
    one, other = one.strip(" ").upper(), other.strip(" ").upper()
    return edits(one, other) <= 0.5 * max(len(one), len(other))


def expected(xs, ys):
    texts = [x for x in xs if x is not None]
    numbers = sorted(n for n in map(number, texts) if n is not None)
    lengths, days = [len(text) for text in texts], [d for d in map(day, texts) if d]
    are_days = len(days) == sum(bool(text.strip(" ")) for text in texts)
    both = [(x, y) for x, y in zip(xs, ys, strict=True) if None not in (x, y)]
    pairs = [pair for pair in ((number(x), number(y)) for x, y in both) if None not in pair]
    means = [statistics.mean(side) for side in zip(*pairs, strict=True)]
    moment = sum((x - means[0]) * (y - means[1]) for x, y in pairs)
    ranked = sorted(Counter(texts).items(), key=lambda item: (-item[1], item[0].encode()))

    def of(function, values=numbers):
        return float(function(values)) if values else None

    def quantile(fraction):
        return of(lambda values: values[math.ceil(Fraction(fraction) * len(values)) - 1])

    return {
        "ROW_COUNT": len(xs),
        "NULL_VALUES": xs.count(None),
        "EMPTY_VALUES": xs.count(""),
        "COMPLETENESS": len(texts) / len(xs) if xs else None,
        "DISTINCT_VALUES": len(set(texts)),
        "APPROXIMATE_DISTINCT_VALUES": len(set(texts)),
        "DUPLICATE_VALUES": len(xs) - len(set(xs)),
        "REFERENTIAL_INTEGRITY": sum(text not in ys for text in texts),
        "FRESHNESS": of(lambda found: (NOW.date() - max(found)).days * 24, days if are_days else []),
        "CUSTOM_SQL": sum(x == y for x, y in both),
        "UNACCEPTED_VALUES": sum(text not in ("7", "1.5") for text in texts),
        "FAILING_ROWS": len(xs) - sum(x == y for x, y in both),
        "MIN_NUMBER": of(min),
        "MAX_NUMBER": of(max),
        **dict.fromkeys(("SUM_NUMBER", "SUM_DECIMAL_NUMBER"), of(sum)),
        **dict.fromkeys(("AVG_NUMBER", "AVG_DECIMAL_NUMBER"), of(statistics.mean)),
        **dict.fromkeys(("STD_NUMBER", "STD_DECIMAL_NUMBER"), of(statistics.pstdev)),
        "FIRST_QUANTILE": quantile("0.25"),
        "MEDIAN_VALUE": quantile("0.5"),
        "THIRD_QUANTILE": quantile("0.75"),
        "GET_QUANTILE": quantile("0.9"),
        "GET_PERCENTILE": of(lambda values: sum(value <= 0 for value in values) / len(values)),
        "CASTED_NUMBER": len(numbers),
        "FORMATTED_NUMBER": sum(
            number(text) is not None and sum(map(str.isdigit, text)) <= 3 and len(text.strip().partition(".")[2]) <= 1
            for text in texts
        ),
        "NUMBER_IN_DOMAIN": sum(value in (0, 1.5) for value in numbers),
        "NUMBER_OUT_DOMAIN": sum(value not in (0, 1.5) for value in numbers),
        "NUMBER_VALUES": numbers.count(7),
        "MIN_STRING": of(min, lengths),
        "MAX_STRING": of(max, lengths),
        "AVG_STRING": of(statistics.mean, lengths),
        "STRING_IN_DOMAIN": sum(text in ("é", "", "7") for text in texts),
        "STRING_OUT_DOMAIN": sum(text not in ("é", "", "7") for text in texts),
        "STRING_VALUES": texts.count("😀"),
        "REGEX_VALUES": sum(bool(re.fullmatch(r"[0-9]|[a-z].?", text)) for text in texts),
        "FORMATTED_DATE": len(days),
        "FORMATTED_STRING": sum(length <= 1 for length in lengths),
        **{f"TOP_N_{rank + 1}": ranked[rank][1] / len(texts) if rank < len(ranked) else None for rank in range(2)},
        "COLUMN_EQ": sum(x == y for x, y in both),
        "DAY_DISTANCE": sum(bool(day(x) and day(y)) and abs((day(x) - day(y)).days) < 2 for x, y in both),
        "LEVENSHTEIN_DISTANCE": sum(are_near(x, y) for x, y in both),
        "CO-MOMENT": float(moment) if pairs else None,
        "COVARIANCE": float(moment / len(pairs)) if pairs else None,
        "COVARIANCE_BESSEL": float(moment / (len(pairs) - 1)) if len(pairs) > 1 else None,
    }
