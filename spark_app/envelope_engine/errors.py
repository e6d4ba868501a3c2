"""Failures of a run."""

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
    """It has no rows, and not even columns."""
