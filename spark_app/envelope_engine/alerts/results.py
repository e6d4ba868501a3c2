"""Results as tables in DataQuality's layouts, for target files and mail attachments."""

import csv
import io
import json
import re
from collections.abc import Sequence

from envelope_engine.core.report import CheckResult, MetricDetails, RunReport
from envelope_engine.spec.model.targets import ResultFile, TargetSpec

Row = Sequence[object]

CHECKS = "checkId checkName description checkedFile comparedMetric comparedThreshold status message execDate"
COLUMNS = {
    "SYSTEM": CHECKS,
    "CHECKS": CHECKS,
    "LOAD-CHECKS": "id src tipo expected date status message",
    "FILE-METRICS": "metricId sourceDate name sourceId result additionalResult",
    "COLUMNAR-METRICS": "metricId sourceDate name sourceId columnNames params result additionalResult",
    "COMPOSED-METRICS": "metricId sourceDate name sourceId formula result additionalResult",
}
NUMBER_COLUMNS = ("comparedThreshold", "result")
FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def watched_checks(report: RunReport, target: TargetSpec) -> dict[str, CheckResult]:
    if target.type == "SYSTEM":
        return {name: result for name, result in report.checks.items() if target.watches(name)}
    return {
        name: c
        for name, c in report.checks.items()
        if target.type == ("CHECKS" if c.expected is None else "LOAD-CHECKS")
    }


def result_table(report: RunReport, target: TargetSpec) -> tuple[list[str], list[Row]]:
    day, checks = report.date or report.started_at.date(), watched_checks(report, target).items()
    rows: list[Row]
    if target.type == "LOAD-CHECKS":
        rows = [(name, c.step, c.subtype, c.expected, day, c.status, c.message) for name, c in checks]
    elif target.type in ("SYSTEM", "CHECKS"):
        rows = [
            (name, c.subtype, c.description, c.step, c.compared_metric, c.compared_threshold, c.status, c.message, day)
            for name, c in checks
        ]
    else:
        rows = [
            (name, day, m.name, m.step, *own, report.metrics[name], _additional(m))
            for name, m in report.metric_details.items()
            if (own := _own_columns(m).get(target.type)) is not None
        ]
    return COLUMNS[target.type].split(), rows


def _own_columns(metric: MetricDetails) -> dict[str, Row]:
    """The type of target that takes this metric, with the columns that only it has."""
    if metric.formula is not None:
        return {"COMPOSED-METRICS": [metric.formula]}
    return {"COLUMNAR-METRICS": [metric.columns, _json(metric.params)]} if metric.columns else {"FILE-METRICS": []}


def _additional(metric: MetricDetails) -> str:
    sampled = f"failing rows: {_json(metric.samples)}" if metric.samples else ""
    return metric.label or "; ".join(filter(None, (metric.note, sampled)))


def as_csv(columns: Row, rows: Sequence[Row], file: ResultFile | None) -> str:
    # The operator does not resolve a target's ${...}, and its attachment then has the usual dialect.
    file = file if file and len(file.delimiter) == len(file.quote) == 1 and len(file.escape or "") <= 1 else None
    escape = file.escape if file and file.escape != file.quote else None
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=file.delimiter if file else ",",
        quotechar=file.quote if file else '"',
        escapechar=escape or None,
        doublequote=not escape,
        quoting=csv.QUOTE_ALL if escape or (file and file.quotes_all) else csv.QUOTE_MINIMAL,
    )
    writer.writerows([_as_text(value) for value in row] for row in (columns, *rows))
    return text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, list):
        return _json(value)
    return f"'{value}" if isinstance(value, str) and FORMULA_START.match(value) else value


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
