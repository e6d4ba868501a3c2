"""The page of one run. It holds no script and loads nothing, and all users' text is escaped."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import islice

from jinja2 import Environment, PackageLoader, StrictUndefined

from envelope_engine.core.errors import RunError
from envelope_engine.core.printing import printable
from envelope_engine.core.report import RunReport
from envelope_engine.engine.page import layout
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.bands import LEARNT_DAYS, band_for
from envelope_engine.quality.checks import show
from envelope_engine.quality.history import History
from envelope_engine.quality.runs import values_of
from envelope_engine.spec.model.pipeline import Pipeline

MAX_DRAWN_STEPS, MAX_CHARTED_DAYS = 200, 60


def render(report: RunReport, pipeline: Pipeline | None, parents: Mapping[str, Sequence[str]]) -> str:
    """With no pipeline, the configuration was invalid."""
    templates = Environment(
        loader=PackageLoader(__package__ or "", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"number": lambda value: "no value" if value is None else show(value), "plain": printable}
    checks = pipeline.spec.quality.checks if pipeline else []
    warnings, charts = list(report.warnings), {}
    try:
        charts = _charts(report, pipeline) if pipeline else {}
    except (RunError, OSError, ValueError) as error:
        warnings.append(f"there are no charts: {error}")
    shown = {name: own for name, own in parents.items() if name in report.steps}
    return templates.get_template("page.html").render(
        report=report,
        seconds=((report.finished_at or report.started_at) - report.started_at).total_seconds(),
        failed={name: check for name, check in report.checks.items() if check.failed},
        metrics_of={check.id: check.metric_ids for check in checks},
        graph=layout.draw(shown) if 0 < len(shown) <= MAX_DRAWN_STEPS else None,
        charts=charts,
        warnings=warnings,
        layout=layout,
    )


def _charts(report: RunReport, pipeline: Pipeline) -> dict[str, layout.Chart]:
    quality = pipeline.spec.quality
    if not (history := History.of(pipeline, Storage(pipeline, is_read_only=True))):
        return {}
    today = report.date or pipeline.date
    stored = islice(history.dated(date.min, today), MAX_CHARTED_DAYS)
    days = {day: {name: each.value for name, each in metrics.items()} for day, metrics in stored}
    days[today.isoformat()] = report.metrics
    limits: dict[str, list[float]] = {}
    for check in quality.checks:
        if check.type == "snapshot" and check.config.params.threshold is not None and not check.metric_ids[1:]:
            limits.setdefault(check.metric_ids[0], []).append(check.config.params.threshold)
    for check in quality.checks:
        if check.metric_ids and check.metric_ids[0] in quality.grouped:
            limits.pop(check.metric_ids[0], None)
    usual = {check.subjects[0]: check for check in quality.checks if check.subtype == "USUAL"}
    charts = {}
    for name, value in report.metrics.items():
        values = {date.fromisoformat(day): own for day in days if (own := days[day].get(name)) is not None}
        bands = {}
        if name in usual:
            past = history.at_this_hour(usual[name], pipeline.logical_time)
            values = values_of(dict(islice(past, MAX_CHARTED_DAYS + LEARNT_DAYS)))
            values |= {} if value is None else {today: value}
        shown = sorted(values)[-MAX_CHARTED_DAYS - 1 :]
        if name in usual:
            bands = {day.toordinal(): band for day in shown if (band := band_for(day, values))}
        if len(shown) > 1:
            points = [(day.toordinal(), day.isoformat(), values[day]) for day in shown]
            charts[name] = layout.chart(points, limits.get(name, []), bands)
    return charts
