"""`envelope test`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from envelope_engine.authoring.differences import MAX_SHOWN, Difference
from envelope_engine.authoring.testing import judge
from envelope_engine.cli.output import exiting_on_errors
from envelope_engine.cli.summary import plain_console
from envelope_engine.core.errors import ConfigError
from envelope_engine.core.printing import printable
from envelope_engine.core.report import FAILED
from envelope_engine.engine.local.request import Request
from envelope_engine.runtime.choice import choose
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.loading.cases import read_cases


def test_command(request: Request, paths: Sequence[Path]) -> None:
    console, failures, first = plain_console(), 0, Path(request.files[0])
    with exiting_on_errors() as redact:
        beside = (first if first.is_dir() else first.parent) / "tests"
        if not (paths or beside.is_dir()):
            raise ConfigError(f"there is no folder {beside}; put test cases there, or name them with --cases")
        cases = list(read_cases(paths or [beside]))
        for each in cases:
            case = each.case
            parameters = [*request.parameters, *(f"{name}={value}" for name, value in case.parameters.items())]
            own = replace(
                request,
                spares_logins=True,
                parameters=parameters,
                date=datetime.combine(case.date, time()) if case.date else None,
            )
            pipeline = own.one_of(own.load(redact))
            choice = choose(pipeline, request.runtime)
            with each.naming_the_file():
                verdict = judge(pipeline, choice, case, each.path.parent)
            failures += not verdict.passed
            mark = Text("passed", "green") if verdict.passed else Text("FAILED", "red")
            console.print(mark + f"  {each.path}" + (f": {case.name}" if case.name else ""), soft_wrap=True)
            for problem in verdict.problems:
                console.print(f"  {problem}", soft_wrap=True)
            for step, (names, found) in verdict.tables.items():
                _print_differences(console, step, names, found, redact)
    console.print(f"\n{len(cases) - failures} passed, {failures} failed")
    raise typer.Exit(FAILED if failures else 0)


def _print_differences(
    console: Console, step: str, names: list[str], found: list[Difference], redact: Redactor
) -> None:
    table = Table("", *map(printable, names), box=None, padding=(0, 0, 0, 2))
    for each in found[:MAX_SHOWN]:
        is_pair = each.expected is not None and each.found is not None
        labels = ("- expected", "+ found") if is_pair else ("- missing", "+ extra")
        for label, row, colour in zip(labels, (each.expected, each.found), ("red", "green"), strict=True):
            if row is not None:
                cells = (_cell(value, is_pair and n in each.differing, redact) for n, value in enumerate(row))
                table.add_row(label, *cells, style=colour)
    console.print(f"  In the step '{step}', {len(found):,} row(s) differ:")
    console.print(table)
    if len(found) > MAX_SHOWN:
        console.print(f"  ... and {len(found) - MAX_SHOWN:,} more")


def _cell(value: str | None, differs: bool, redact: Redactor) -> Text:
    text = "NULL" if value is None else printable(redact(value))
    if value is not None and (value != value.strip() or value in ("", "NULL")):
        text = f'"{text}"'
    return Text(f"[{text}]", "bold") if differs else Text(text)
