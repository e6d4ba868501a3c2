"""Prometheus metrics. Only the leader reports those of resources, so that none counts twice."""

import logging
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from envelope_operator.kube.cache import Cache
from envelope_operator.model.pipeline_status import RunStatus
from envelope_operator.model.resources import PIPELINES, TARGETS, Object
from envelope_operator.model.status import moment

log = logging.getLogger(__name__)

# Prometheus gives the label `namespace` to the operator's own.
WHERE = "pipeline_namespace"
RUNS = Counter("envelope_runs", "Finished runs.", [WHERE, "phase"])
RUN_SECONDS = Histogram(
    "envelope_run_duration_seconds",
    "From a run's creation to its end.",
    [WHERE],
    buckets=(5, 15, 30, 60, 180, 600, 1800, 3600, 10_800, 43_200),
)
ALERTS = Counter("envelope_alerts", "Alerts sent.", [WHERE, "reason"])
RECONCILE_SECONDS = Histogram("envelope_reconcile_duration_seconds", "One pass over a resource.", ["kind"])
RECONCILE_ERRORS = Counter("envelope_reconcile_errors", "Passes that failed.", ["kind"])
LEADER = Gauge("envelope_leader", "Whether this replica acts.")


def count_runs(pipeline: Object, finished: Iterable[RunStatus]) -> None:
    namespace = pipeline["metadata"]["namespace"]
    for run in finished:
        RUNS.labels(namespace, run.phase).inc()
        RUN_SECONDS.labels(namespace).observe((moment(run.finished_at or "") - moment(run.created_at)).total_seconds())
        log.info(
            "A run ended", extra={"namespace": namespace, "run": run.name, "phase": run.phase, "reason": run.reason}
        )


class Resources(Collector):
    def __init__(self, cache: Cache, leads: Callable[[], bool]) -> None:
        self.cache, self.leads = cache, leads

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = [WHERE, "pipeline"]
        phases = GaugeMetricFamily("envelope_pipeline_phase", "1 for its phase.", labels=[*labels, "phase"])
        checks = GaugeMetricFamily("envelope_pipeline_checks", "The latest run's checks.", labels=[*labels, "status"])
        success = GaugeMetricFamily(
            "envelope_pipeline_last_success_timestamp_seconds", "When it last succeeded.", labels=labels
        )
        due = GaugeMetricFamily(
            "envelope_pipeline_next_run_timestamp_seconds", "When its next run is due.", labels=labels
        )
        lag = GaugeMetricFamily("envelope_stream_lag", "Messages that wait.", labels=labels)
        gaps = GaugeMetricFamily("envelope_pipeline_gaps", "Spans of ticks that did not succeed.", labels=labels)
        troubles = GaugeMetricFamily("envelope_pipeline_trouble", "1 for each that lasts.", labels=[*labels, "kind"])
        pending = GaugeMetricFamily(
            "envelope_target_pending_alerts", "Alerts that wait for a channel.", labels=[WHERE, "target"]
        )
        for pipeline in self.cache.list(PIPELINES) if self.leads() else ():
            status, which = pipeline["status"], [pipeline["metadata"]["namespace"], pipeline["metadata"]["name"]]
            phases.add_metric([*which, status.get("phase", "Pending")], 1)
            if "checksPassed" in status:
                passed, total = map(int, status["checksPassed"].split("/"))
                checks.add_metric([*which, "Success"], passed)
                checks.add_metric([*which, "Failure"], total - passed)
            if "lastSuccess" in status:
                success.add_metric(which, moment(status["lastSuccess"]["time"]).timestamp())
            if "lag" in status.get("stream", {}):
                lag.add_metric(which, status["stream"]["lag"])
            if "schedule" in status and not pipeline["spec"].get("suspend"):
                due.add_metric(which, moment(status["schedule"]["nextRun"]).timestamp())
            if "ticks" in status:
                gaps.add_metric(which, len(status["ticks"]["gaps"]))
            for kind in (each["kind"] for each in status.get("troubles", []) if "endedAt" not in each):
                troubles.add_metric([*which, kind], 1)
        for target in self.cache.list(TARGETS) if self.leads() else ():
            waiting = sum("pendingAlert" in binding for binding in target["status"].get("pipelines", []))
            pending.add_metric([target["metadata"]["namespace"], target["metadata"]["name"]], waiting)
        yield from (phases, checks, success, due, lag, gaps, troubles, pending)
