"""Offering the name that a user probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold()[:200], by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence that offers the nearest name or, failing that, the few there are."""
    names = sorted(known)
    if match := nearest(word, names):
        return f"; did you mean '{match}'?"
    return f"; expected one of: {', '.join(names)}" if 0 < len(names) <= 20 else ""


MOST_NAMED = 3


def some_of(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)
