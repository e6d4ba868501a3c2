"""The files of `envelope test`: rows to give a pipeline, and what to expect of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date as Date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from envelope_engine.spec.options.base import Model, Name, Number, Text, TextMap, key

Row = dict[str, Text | list[Any] | dict[str, Any] | None]


class Rows(Model):
    """A step's rows. A list stands for `rows`, and a text for `file`."""

    rows: list[Row] | None = key(None, "Each as columns and values. A column that one leaves out is null there.", None)
    file: Name | None = key(None, "A CSV file with a header, beside the case.", None)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.exactly_one("rows", "file")
        return self

    @property
    def nested(self) -> dict[str, list[Any]]:
        """The values of each column that has a list or a section."""
        names = {name for row in self.rows or () for name, value in row.items() if isinstance(value, list | dict)}
        return {name: [row.get(name) for row in self.rows or ()] for name in names}


class Given(Rows):
    types: dict[str, Name] = key(None, "Types of a flat schema, by column. Unset, the input's, or inferred.", {})


class Expected(Rows):
    ordered: bool = key(None, "The rows must come in this order.", False)


def _spelt_out(value: Any) -> Any:
    return {"rows": value} if isinstance(value, list) else {"file": value} if isinstance(value, str) else value


class Case(Model):
    """One test of a pipeline."""

    name: Text | None = key(None, "For people. Unset, the file's.", None)
    parameters: TextMap = key(None, "As `-p`.", {})
    date: Date | None = key(None, "As `--date`.", None)
    given: dict[str, Annotated[Given, BeforeValidator(_spelt_out)]] = key(None, "Rows in place of steps' own.", {})
    expect: dict[str, Annotated[Expected, BeforeValidator(_spelt_out)]] = key(
        None, "Steps' rows. Only the columns that are named are compared.", {}
    )
    metrics: dict[str, Number | None] = key(None, "Metrics' values.", {})
    checks: dict[str, Literal["Success", "Failure", "NotJudged"]] = key(None, "Checks' results.", {})
    error: Name | None = key(None, "Words of the error with which the steps must fail.", None)

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not (self.expect or self.metrics or self.checks or self.error):
            raise ValueError("the case would pass whatever happens; add 'expect', 'metrics', 'checks' or 'error'")
        if self.error:
            self.forbid("with 'error'", "expect", "metrics", "checks")
        return self


@dataclass(frozen=True)
class PlacedCase:
    path: Path
    case: Case
    naming_the_file: Callable[[], AbstractContextManager[None]]
