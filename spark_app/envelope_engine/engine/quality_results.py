"""Putting a run's quality results in its report, its history and its targets' files."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from envelope_engine.alerts.results import NUMBER_COLUMNS, as_csv, result_table
from envelope_engine.core.errors import RunError
from envelope_engine.core.report import MetricDetails, RunReport
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.fs.location import Location
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.gate import Gate
from envelope_engine.quality.stream_gate import StreamGate
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.targets import Target


def record_quality(pipeline: Pipeline, gate: Gate, recorder: Recorder) -> None:
    redact, quality = recorder.redact, pipeline.spec.quality
    measurements, results = gate.measurements(), gate.results()
    report_is_of_a_stream = isinstance(gate, StreamGate)  # A metric's note changes with every batch.
    details = {
        name: MetricDetails(
            name=metric.name,
            step=metric.config.file,
            columns=metric.config.columns,
            params=redact.tree(metric.config.params.model_dump(by_alias=True, exclude_unset=True)),
        )
        for metric in quality.metrics
        for name in metric.result_ids
    }
    for composed in quality.composed:
        steps = ", ".join(quality.steps_by_metric[composed.id])
        details[composed.id] = MetricDetails(name=composed.name, step=steps, formula=redact(composed.formula))
    for name, found in measurements.items():
        details[name].note, details[name].label, details[name].samples = (
            redact(found.note),
            found.label,
            list(found.samples),
        )
        if found.note and not report_is_of_a_stream and not (details[name].name == "TOP_N" and not name.endswith("_1")):
            recorder.warn(f"metric '{name}': {found.note}")
    for result in results.values():
        result.message, result.description = redact(result.message), redact(result.description)
        result.failed_groups = {redact(group): value for group, value in result.failed_groups.items()}
    with recorder.report() as report:
        report.metrics = {name: measurements[name].value for name in details}
        report.metric_details, report.checks = details, results
    _write_targets(pipeline, pipeline.targets, recorder)


@contextmanager
def recording_history(gate: Gate, recorder: Recorder) -> Iterator[None]:
    """Around the publishing of a run whose steps have all run. It counts towards trends only if that succeeds."""
    if not gate.history:
        yield
        return
    accepted = [name for name, check in recorder.snapshot().checks.items() if check.accepted]
    record = gate.history.record(gate.date, recorder.run_id, gate.measurements(), accepted)
    yield
    gate.history.mark_published(gate.date, record)
    if gate.quality.kept_for_each_run:
        gate.history.record_run(gate.moment, record, gate.quality.kept_for_each_run)


def record_outdated(gate: Gate, recorder: Recorder) -> None:
    """For a repeated run whose measurements may not be of what it published. Its targets stay as they were."""
    unjudged = {"status": "NotJudged", "message": "not judged again: the run was already published", "accepted": False}
    with recorder.report() as report:
        report.checks = {
            name: result.model_copy(update=unjudged | {"description": recorder.redact(result.description)})
            for name, result in gate.results().items()
        }
    if gate.history:
        gate.history.complete(gate.date, recorder.run_id)


def record_load_checks(pipeline: Pipeline, gate: Gate, recorder: Recorder) -> None:
    """For a run whose steps failed. A failed load check is often why."""
    if gate.load_results:
        redact, unjudged = recorder.redact, {"status": "NotJudged", "message": "not judged: the run failed first"}
        with recorder.report() as report:
            report.checks = {
                name: result.model_copy(
                    update={"description": redact(result.description)}
                    | ({"message": redact(result.message)} if name in gate.load_results else unjudged)
                )
                for name, result in gate.results().items()
            }
        _write_targets(pipeline, [target for target in pipeline.targets if target.spec.type == "LOAD-CHECKS"], recorder)


def record_pages(
    pipeline: Pipeline, parents: Mapping[str, Sequence[str]], outcome: RunReport, recorder: Recorder
) -> None:
    """The run has ended, so a page that cannot be written no longer fails it."""
    for target in pipeline.targets:
        if target.spec.config and target.spec.config.html:
            from envelope_engine.engine.page.rendering import render  # Most runs need no template engine.

            try:
                page = render(outcome, pipeline, parents).encode(errors="replace")
                _path_of(pipeline, target, outcome.run_id, "html").save(page, f"target '{target.name}'")
            except RunError as error:
                recorder.warn(str(error))


def _path_of(pipeline: Pipeline, target: Target, run_id: str, extension: str) -> Location:
    assert target.spec.config
    suffix = f"-{run_id}" if target.spec.config.savemode == "append" else ""
    return Storage(pipeline).locate(target.folder or "") / f"{target.file_stem}{suffix}.{extension}"


def _write_targets(pipeline: Pipeline, targets: list[Target], recorder: Recorder) -> None:
    judged = recorder.snapshot()
    for target in targets:
        if (config := target.spec.config) and target.folder:
            path = _path_of(pipeline, target, judged.run_id, config.file_format)
            path.save(_content(judged, target, config.file_format), f"target '{target.name}'")
            with recorder.report() as report:
                report.targets[target.name] = recorder.redact(str(path))


def _content(report: RunReport, target: Target, file_format: str) -> bytes:
    columns, rows = result_table(report, target.spec)
    if file_format == "csv":
        return as_csv(columns, rows, target.spec.config).encode()
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    if file_format == "json":
        return "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records).encode()
    types = dict.fromkeys(NUMBER_COLUMNS, pa.float64()) | dict.fromkeys(("execDate", "sourceDate", "date"), pa.date32())
    types["columnNames"] = pa.list_(pa.string())
    buffer = io.BytesIO()
    pq.write_table(
        pa.Table.from_pylist(records, pa.schema((name, types.get(name, pa.string())) for name in columns)), buffer
    )
    return buffer.getvalue()
