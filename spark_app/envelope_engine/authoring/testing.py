"""Running one test case."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pyspark.sql.types import AtomicType, DoubleType

from envelope_engine.authoring.differences import Difference, differences, meaning
from envelope_engine.authoring.dry_run import STORED, DryRunScope, dry_run, table_of, written_step
from envelope_engine.authoring.fixtures import as_texts, given_rows
from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.quality.checks import show
from envelope_engine.runtime.choice import RuntimeChoice
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.failures import blaming
from envelope_engine.spec.model.cases import Case, Expected
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.step_graph import StepGraph, producer_of
from envelope_engine.spec.model.steps import CHANGES, RESULT, DataStep

MAX_ROWS = 100_000


@dataclass
class CaseResult:
    problems: list[str] = field(default_factory=list)
    # By step, the columns that were compared and the rows that differ.
    tables: dict[str, tuple[list[str], list[Difference]]] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return not (self.problems or self.tables)


def judge(pipeline: Pipeline, choice: RuntimeChoice, case: Case, folder: Path) -> CaseResult:
    """Raises ConfigError if the case does not fit the pipeline."""
    scope = _scope(pipeline, case, folder)
    try:
        verdict = dry_run(pipeline, choice, scope, partial(_compare, case, folder))
    except RunError as error:
        is_expected = case.error is not None and case.error in str(error)
        return CaseResult([] if is_expected else [pipeline.redactor(str(error))])
    return CaseResult([f"expected an error with '{case.error}', and there was none"]) if case.error else verdict


def _scope(pipeline: Pipeline, case: Case, folder: Path) -> DryRunScope:
    graph, quality = pipeline.graph, pipeline.spec.quality
    steps_by_check = {check.id: quality.steps_of(check) for check in quality.checks}
    steps_by_check |= {check.id: [check.source] for check in quality.load_checks}
    wanted = list(case.expect)
    for key, named, known in (
        ("metric", case.metrics, quality.steps_by_metric),
        ("check", case.checks, steps_by_check),
    ):
        for name in named:
            if name not in known:
                raise ConfigError(f"{key}s.{name}: the pipeline has no such {key}{suggest(name, known)}")
            wanted += known[name]
    _check_views(graph, case)
    data = {name: step for name, step in graph.steps.items() if isinstance(step, DataStep)}
    given = {
        view: partial(given_rows, step=data.get(view), given=rows, folder=folder) for view, rows in case.given.items()
    }
    scope = DryRunScope(
        list(graph.steps) if case.error else wanted, given, bool(case.metrics or case.checks), is_a_case=True
    )
    for name in sorted(scope.steps(graph) & data.keys() - given.keys()):
        source = data[name].input
        if source and not source.reads_only_local_files:
            raise ConfigError(f"given: a test reads no {source.type} input but local files; give rows for '{name}'")
    return scope


def _check_views(graph: StepGraph, case: Case) -> None:
    for key, views in (("given", case.given), ("expect", case.expect)):
        for view in views:
            if (
                key == "given"
                and view not in graph.steps
                and view.endswith(STORED)
                and producer_of(view.removesuffix(STORED) + RESULT, graph.steps)
            ):
                continue
            try:
                step = written_step(view, graph)
            except ConfigError as error:
                raise error.within(f"{key}.{view}") from None
            if not isinstance(graph.steps[step], DataStep):
                raise ConfigError(f"{key}.{view}: it is not a data step")
            if key == "given" and view not in graph.steps and view.endswith((RESULT, CHANGES)):
                raise ConfigError(f"given.{view}: it follows from the table's rows; give those as '{step}{STORED}'")
            if key == "given" and step not in case.given:
                raise ConfigError(f"given.{view}: give rows for '{step}' too")


def _compare(case: Case, folder: Path, done: GraphState) -> CaseResult:
    verdict = CaseResult()
    for name, rows in done.tables.items() if case.error else ():
        with blaming(name, done.session, done.queries):
            sum(1 for _ in done.session.transfer.as_text(rows, MAX_ROWS))
    for view, expected in case.expect.items():
        with blaming(view, done.session, done.queries):
            names, found = _table(done, view, expected, folder)
        if found:
            verdict.tables[view] = names, found
    measured, results = done.gate.measurements(), done.gate.results()
    for name, value in case.metrics.items():
        texts = [None if each is None else show(each) for each in (value, measured[name].value)]
        if meaning(texts[0], DoubleType()) != meaning(texts[1], DoubleType()):
            actual = texts[1] or f"no value ({measured[name].note})"
            verdict.problems.append(f"the metric '{name}': expected {texts[0] or 'no value'}, found {actual}")
    for name, status in case.checks.items():
        if results[name].status != status:
            verdict.problems.append(
                f"the check '{name}': expected {status}, found {results[name].status} ({results[name].message})"
            )
    return verdict


def _table(done: GraphState, view: str, expected: Expected, folder: Path) -> tuple[list[str], list[Difference]]:
    rows, session = table_of(done, view), done.session
    wanted = as_texts(done.context, expected, folder, rows.columns if expected.rows == [] else [])
    fields = [find_field(rows, name) for name in wanted.columns]
    places = [rows.columns.index(each.name) for each in fields]
    nested = {find_field(rows, name).name for name in expected.nested}
    for each in (each for each in fields if each.name in nested and not isinstance(each.dataType, AtomicType)):
        rows = rows.withColumn(each.name, F.to_json(column(each.name)))
    found = [[row[place] for place in places] for row in session.transfer.as_text(rows, MAX_ROWS + 1)]
    if len(found) > MAX_ROWS:
        raise RunError(f"it has more than the limit of {MAX_ROWS:,} rows for a test")
    written = [list(row) for row in session.transfer.as_text(wanted)]
    return [f.name for f in fields], differences(written, found, [f.dataType for f in fields], expected.ordered)
