"""Failures of a run."""

from collections.abc import Iterator
from contextlib import contextmanager

# Brackets the step and the cause of an error that a column expression raises.
MARK = "\ue002"


class RunError(Exception):
    """A failure whose cause is already worded for the user. It would be the same on either runtime."""

    def __init__(self, cause: str, step: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.step = step

    def __str__(self) -> str:
        return f"step '{self.step}': {self.cause}" if self.step else self.cause


class RuntimeFailure(RunError):
    """A failure that the runtime reported. On the native runtime, Spark may yet succeed."""


class NeedsSpark(RunError):
    """Something that is not on the native runtime's allow-list."""


class Blocked(RunError):
    """A blocking check failed, or an empty input would empty a table."""


class EmptyInput(RunError):
    """An input has no rows, and nothing from which to tell its columns."""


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
