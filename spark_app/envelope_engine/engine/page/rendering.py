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
# By a metric's id, or by a check's and a group that fails it.
Charts = dict[tuple[str, str | None], layout.Chart | None]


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


def _charts(report: RunReport, pipeline: Pipeline) -> Charts:
    quality = pipeline.spec.quality
    if not (history := History.of(pipeline, Storage(pipeline, is_read_only=True))):
        return {}
    today = report.date or pipeline.date
    days = {date.fromisoformat(day): own for day, own in islice(history.dated(date.min, today), MAX_CHARTED_DAYS)}
    limits: dict[str, list[float]] = {}
    for check in quality.checks:
        if check.type == "snapshot" and check.config.params.threshold is not None and not check.metric_ids[1:]:
            limits.setdefault(check.metric_ids[0], []).append(check.config.params.threshold)
    usual = {check.subjects[0]: check for check in quality.checks if check.subtype == "USUAL"}

    def chart(name: str, group: str | None, value: float | None) -> layout.Chart | None:
        past = {day: own[name] for day, own in days.items() if name in own and day != today}
        if name in usual:
            past = dict(
                islice(history.at_this_hour(usual[name], pipeline.logical_time), MAX_CHARTED_DAYS + LEARNT_DAYS)
            )
        values = values_of(past, group) | ({} if value is None else {today: value})
        shown, is_judged = sorted(values)[-MAX_CHARTED_DAYS - 1 :], group is not None or name not in quality.grouped
        groups = max((len(each.groups or ()) for each in islice(past.values(), 1)), default=0) or 1
        bands = {
            day.toordinal(): band
            for day in shown
            if is_judged and name in usual and (band := band_for(day, values, groups))
        }
        points = [(day.toordinal(), day.isoformat(), values[day]) for day in shown]
        return layout.chart(points, limits.get(name, []) * is_judged, bands) if shown[1:] else None

    charts: Charts = {(name, None): chart(name, None, value) for name, value in report.metrics.items()}
    for check in (check for check in quality.checks if check.id in report.checks):
        for group, value in report.checks[check.id].failed_groups.items():
            charts[check.id, group] = chart(check.subjects[0], group, value)
    return charts
