"""Check results as a table in DataQuality's layout, for target files and mail attachments."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from envelope_engine.events.report import CheckResult, RunReport
from envelope_engine.spec.targets import TargetSpec

CHECK_COLUMNS = (
    *("checkId", "checkName", "description", "checkedFile", "comparedMetric", "comparedThreshold"),
    *("status", "message", "execDate"),
)
FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def watched_checks(report: RunReport, target: TargetSpec) -> dict[str, CheckResult]:
    return {name: result for name, result in report.checks.items() if target.watches(name)}


def checks_csv(report: RunReport, target: TargetSpec) -> str:
    day = report.started_at.date().isoformat()
    rows = (
        (name, c.subtype, c.description, c.step, c.compared_metric, c.compared_threshold, c.status, c.message, day)
        for name, c in watched_checks(report, target).items()
    )
    one_character = target.config.delimiter if target.config and len(target.config.delimiter) == 1 else ","
    return _csv([CHECK_COLUMNS, *rows], one_character)


def _csv(rows: Iterable[Sequence[object]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([_as_text(value) for value in row] for row in rows)
    return text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and FORMULA_START.match(value) else value
