"""A run as OpenLineage's events describe it."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from openlineage.client import facet_v2 as facets
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.generated.test_run import TestExecution, TestRunFacet
from openlineage.client.uuid import generate_new_uuid
from pyspark.sql.types import ArrayType, DataType, StructType

from envelope_engine.core.report import CheckResult, RunReport, now
from envelope_engine.sdk.event_handlers import RunSoFar, Transfer
from envelope_engine.spec.model.streams import streams_of
from envelope_engine.spec.options.datasets import DatasetName

PRODUCER = f"pkg:generic/envelope-operator@{version('envelope-operator')}"
OURS: dict[str, Any] = {"producer": PRODUCER}
STATUSES = {"Success": "pass", "Failure": "fail", "NotJudged": "skip"}


class RunEvents:
    """Each attempt at a run is a run of its own there."""

    def __init__(self, namespace: str) -> None:
        self._namespace, self._run_id = namespace, str(generate_new_uuid())

    def event(self, state: RunState, run: RunSoFar, error: str | None) -> RunEvent:
        pipeline, report = run.pipeline, run.report
        kind = "STREAMING" if streams_of(pipeline.spec.steps) else "BATCH"
        job = {"jobType": facets.job_type_job.JobTypeJobFacet(kind, "ENVELOPE", "PIPELINE", **OURS)}
        own: dict[str, Any] = {
            "nominalTime": facets.nominal_time_run.NominalTimeRunFacet(pipeline.logical_time.isoformat(), **OURS),
            "tags": facets.tags_run.TagsRunFacet([facets.tags_run.TagsRunFacetFields("run-id", report.run_id)], **OURS),
        }
        if error:
            own["errorMessage"] = facets.error_message_run.ErrorMessageRunFacet(error, "PYTHON", **OURS)
        if report.checks:
            own["test"] = TestRunFacet([_test(*check) for check in report.checks.items()], **OURS)
        return RunEvent(
            eventType=state,
            eventTime=now().isoformat(),
            run=Run(self._run_id, own),
            job=Job(self._namespace, pipeline.name, dict(job)),
            inputs=[_input(run, name, steps) for name, steps in _steps_by_dataset(run, run.inputs).items()],
            outputs=[_output(run, name, steps) for name, steps in _steps_by_dataset(run, run.outputs).items()],
            **OURS,
        )


def _steps_by_dataset(run: RunSoFar, transfers: Mapping[str, Transfer]) -> dict[DatasetName, list[str]]:
    found: dict[DatasetName, list[str]] = {}
    for step, transfer in transfers.items():
        for name in transfer.options.datasets():
            found.setdefault(DatasetName(*map(run.pipeline.redactor, name)), []).append(step)
    return found


def _input(run: RunSoFar, name: DatasetName, steps: list[str]) -> InputDataset:
    """The columns, rows and checks of a query are not those of its tables."""
    steps = [step for step in steps if run.inputs[step].options.gives_its_dataset]
    own = _assertions(run.report, steps)
    if steps and (rows := _rows_read(run, steps[0])) is not None:
        own["inputStatistics"] = facets.input_statistics_input_dataset.InputStatisticsInputDatasetFacet(rows, **OURS)
    return InputDataset(*name, facets=_schema(run.inputs[steps[0]].schema) if steps else {}, inputFacets=own)


def _rows_read(run: RunSoFar, step: str) -> int | None:
    """If anything has counted them."""
    report = run.report
    counts = (key for key, each in report.metric_details.items() if (each.name, each.step) == ("ROW_COUNT", step))
    if report.stream:
        return None
    if (counted := next((report.metrics.get(key) for key in counts), None)) is not None:
        return int(counted)
    return report.steps[step].rows if step in report.steps and not report.steps[step].output else None


def _output(run: RunSoFar, name: DatasetName, steps: list[str]) -> OutputDataset:
    described, own = _schema(run.outputs[steps[-1]].schema) | _assertions(run.report, steps), dict[str, Any]()
    if any(run.outputs[step].replaces_all for step in steps):
        change = facets.lifecycle_state_change_dataset
        described["lifecycleStateChange"] = change.LifecycleStateChangeDatasetFacet(
            change.LifecycleStateChange.OVERWRITE, **OURS
        )
    counts = [run.outputs[step].rows for step in steps]
    if None not in counts:
        statistics = facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
        own["outputStatistics"] = statistics(sum(filter(None, counts)), **OURS)
    return OutputDataset(*name, facets=described, outputFacets=own)


def _schema(schema: StructType | None) -> dict[str, Any]:
    return {"schema": facets.schema_dataset.SchemaDatasetFacet(list(_fields(schema)), **OURS)} if schema else {}


def _fields(kind: DataType) -> Iterator[Any]:
    if isinstance(kind, ArrayType):
        yield from _fields(kind.elementType)
    for field in kind if isinstance(kind, StructType) else ():
        yield facets.schema_dataset.SchemaDatasetFacetFields(
            field.name, field.dataType.simpleString(), fields=list(_fields(field.dataType))
        )


def _assertions(report: RunReport, steps: list[str]) -> dict[str, Any]:
    quality = facets.data_quality_assertions_dataset
    judged = [
        quality.Assertion(check.subtype or name, check.passed, name=name, severity=_severity(check))
        for name, check in report.checks.items()
        if check.step in steps and check.status != "NotJudged"
    ]
    return {"dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(judged, **OURS)} if judged else {}


def _test(name: str, check: CheckResult) -> TestExecution:
    return TestExecution(name, STATUSES[check.status], _severity(check), check.subtype or None, check.message)


def _severity(check: CheckResult) -> str:
    return "error" if check.blocking and not check.accepted else "warn"
