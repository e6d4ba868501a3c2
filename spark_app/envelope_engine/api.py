"""Running a pipeline from Python, as in a notebook or an Airflow task. See docs/python.md."""

import threading
from collections.abc import Mapping, Sequence
from datetime import date as Date
from datetime import datetime, time
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from envelope_engine.core.report import RunReport
from envelope_engine.engine.local.request import Request
from envelope_engine.engine.local.run import LocalRun
from envelope_engine.spec.formats.tree import as_text
from envelope_engine.spec.model.application import RuntimeName
from envelope_engine.spec.options.base import choices_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["PipelineFailed", "RunReport", "run"]
# The choice of runtime and Spark's context belong to the whole process.
_one_at_a_time = threading.Lock()


class PipelineFailed(Exception):
    """The run failed, was blocked or was invalid. `report.exit_code` tells which."""

    def __init__(self, report: RunReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return self.report.error or self.report.status


def run(
    *files: str | PathLike[str],
    parameters: Mapping[str, object] | None = None,
    spark: "SparkSession | None" = None,
    runtime: RuntimeName | None = None,
    date: Date | None = None,
    run_id: str | None = None,
    pipeline: str | None = None,
    html: str | PathLike[str] | None = None,
    accept: Sequence[str] = (),
) -> RunReport:
    """As `envelope run`. Raises PipelineFailed unless the run succeeds."""
    if runtime not in (None, *choices_of(RuntimeName)) or (spark and runtime == "native"):
        raise ValueError("runtime is auto, spark or native, and not native with a session")
    if spark and type(spark).__module__.startswith("pyspark.sql.connect"):
        raise ValueError("spark must be a classic session; Spark Connect sessions are not supported")
    moment = date if date is None or isinstance(date, datetime) else datetime.combine(date, time())
    assignments = [f"{name}={as_text(value)}" for name, value in (parameters or {}).items()]
    accepted = [accept] if isinstance(accept, str) else accept
    request = Request([str(Path(file)) for file in files] or ["."], assignments, runtime, moment, pipeline, accepted)
    local = LocalRun(request, run_id, Path(html) if html else None)
    with _one_at_a_time:
        local.to_the_end(spark=spark)
        local.send_alerts()
        local.write_page()
    report = local.recorder.snapshot()
    if report.exit_code:
        raise PipelineFailed(report)
    return report
