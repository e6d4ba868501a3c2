"""Offering the name that a user probably meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# A name with another of these words means something else, however alike it looks.
DECISIVE = frozenset(
    ("not", "or", "in", "out", "min", "max", "less", "greater", "upper", "lower", "from", "to", "start", "end")
)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded, folded = {name.casefold(): name for name in known}, word.casefold()[:200]
    matches = get_close_matches(folded, by_folded, n=5, cutoff=cutoff)
    return next((by_folded[match] for match in matches if _keeps_the_meaning(folded, match)), None)


def _keeps_the_meaning(written: str, offered: str) -> bool:
    own, other = (set(re.findall(r"[^\W_]+", name)) for name in (written, offered))
    lost, gained = (own - other) & DECISIVE, (other - own) & DECISIVE
    misspelt = own - other - DECISIVE
    return not lost and all(
        any(word in each for each in misspelt) or get_close_matches(word, misspelt) for word in gained
    )


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence that offers the nearest name or, failing that, the few there are."""
    names = sorted(known)
    if len(longer := [name for name in names if name.startswith(f"{word}.")]) > 1:
        names = longer
    elif match := nearest(word, names):
        return f"; did you mean '{match}'?"
    return f"; expected one of: {', '.join(names)}" if 0 < len(names) <= 20 else ""


MOST_NAMED = 3


def some_of(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)
