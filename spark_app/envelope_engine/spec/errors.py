"""Configuration errors, worded once for the command line and for a resource's status."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MAX_PROBLEMS = 20


class ConfigError(Exception):
    """One or more problems, each as `key: cause`."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        shown = list(self.problems[:MAX_PROBLEMS])
        if hidden := len(self.problems) - len(shown):
            shown.append(f"... and {hidden} more")
        super().__init__("\n".join(shown))

    def within(self, place: str) -> "ConfigError":
        return ConfigError(*(f"{place}: {problem}" for problem in self.problems))


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        problems += error.problems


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
