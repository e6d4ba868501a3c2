"""A driver's line to the operator: a ConfigMap, from which it takes its targets and to which it writes its report."""

import json
import threading
import time
from contextlib import suppress
from typing import Any, Self

import urllib3
from kubernetes import client, config

from envelope_engine.core.report import MAX_REPORT_BYTES, REPORT_KEY, STOP_KEY, TARGETS_KEY, RunReport
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.spec.model.manifests import Manifest, read_manifest

SECONDS_BETWEEN_WRITES = 0.5
# Between a stream's writes, and between its looks for a request to stop.
STREAM_SECONDS = 5
# Long enough for an API server to restart.
PATIENCE_SECONDS = 120
# The operator grants them as the pod starts, and may be down just then.
PATIENCE_FOR_RIGHTS_SECONDS = 600
MAX_EVENTS = 200


class ChannelError(Exception):
    pass


class ReportChannel:
    def __init__(self, configmap: str, recorder: Recorder) -> None:
        self.namespace, _, self.name = configmap.partition("/")
        self.recorder = recorder
        self.targets: list[Manifest] = []
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._follow, name="report", daemon=True)

    def __enter__(self) -> Self:
        try:
            config.load_config()
        except config.ConfigException as error:
            raise ChannelError(f"the driver has no Kubernetes credentials: {error}") from None
        self._api = client.CoreV1Api()
        documents = json.loads(self._write(PATIENCE_FOR_RIGHTS_SECONDS, is_first=True).get(TARGETS_KEY, "[]"))
        self.targets = [manifest for document in documents if (manifest := read_manifest(document))]
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self.recorder.changed.set()
        self._writer.join()
        self._write(PATIENCE_SECONDS)

    def _follow(self) -> None:
        while True:
            has_changed = self.recorder.changed.wait(STREAM_SECONDS)
            if self._closing.is_set():
                return
            is_stream = self.recorder.snapshot().stream is not None
            try:
                if (has_changed or is_stream) and STOP_KEY in (
                    self._write(patience=0) if has_changed else self._read()
                ):
                    self.recorder.stop_asked.set()
            except ChannelError:
                self.recorder.changed.set()
            if self._closing.wait(STREAM_SECONDS if is_stream and has_changed else SECONDS_BETWEEN_WRITES):
                return

    def _read(self) -> dict[str, str]:
        with suppress(client.ApiException, urllib3.exceptions.HTTPError):
            found: Any = self._api.read_namespaced_config_map(self.name, self.namespace, _request_timeout=20)
            return dict(found.data or {})
        return {}

    def _write(self, patience: float, is_first: bool = False) -> dict[str, str]:
        self.recorder.changed.clear()
        patch = {"data": {REPORT_KEY: bounded(self.recorder.snapshot())}}
        deadline = time.monotonic() + patience
        while True:
            try:
                written: Any = self._api.patch_namespaced_config_map(
                    self.name, self.namespace, patch, _request_timeout=20
                )
                return dict(written.data or {})
            except (client.ApiException, urllib3.exceptions.HTTPError) as error:
                lasting = (404, 422) if is_first else (403, 404, 422)
                if getattr(error, "status", None) in lasting or time.monotonic() >= deadline:
                    cause = getattr(error, "reason", None) or error
                    raise ChannelError(
                        f"the driver cannot write its report to the ConfigMap {self.name}: {cause}"
                    ) from None
            time.sleep(1)


def bounded(report: RunReport) -> str:
    """The report as JSON that fits a ConfigMap. The outcome and every check's status are always in it."""
    if len(report.events) > MAX_EVENTS:
        report.events = [*report.events[: MAX_EVENTS - 1], *report.events[-1:] * (report.status != "Running")]
    # Samples and commonest values are the pipeline's data, which stays out of the API server.
    report.metric_details = {}
    report.error = report.error and report.error[:4000]
    report.runtime_reason = report.runtime_reason and report.runtime_reason[:1000]
    for characters in (1000, 100, 0):
        for event in report.events:
            event.message, event.metadata = event.message[: max(characters, 100)], {}
        report.warnings = [warning[:characters] for warning in report.warnings if characters]
        for check in report.checks.values():
            check.message, check.description = check.message[:characters], check.description[:characters]
        if len((text := report.model_dump_json(exclude_defaults=not characters)).encode()) <= MAX_REPORT_BYTES:
            break
        report.steps, report.metrics, report.published = {}, {}, report.published[:100]
        report.already_published = report.already_published[:100]
    return text
