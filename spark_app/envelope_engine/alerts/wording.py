"""What an alert says, whichever channel carries it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from envelope_engine.alerts.policy import Reason, failing_checks
from envelope_engine.alerts.results import as_csv, result_table, watched_checks
from envelope_engine.core.report import CheckResult, RunReport
from envelope_engine.spec.model.targets import Target

MAX_LISTED = 50


@dataclass(frozen=True)
class Wording:
    # The same for a resend, so that receivers can drop the copy.
    id: str
    reason: str
    pipeline: str
    run: str
    title: str
    failed: dict[str, CheckResult]
    paragraphs: list[str]
    is_good_news: bool
    # Text whose lines must stay as they are, by its heading.
    verbatim: Mapping[str, str] = field(default_factory=dict)
    # A file's name and text.
    attachment: tuple[str, str] | None = None

    @classmethod
    def of(
        cls, reason: Reason, report: RunReport, target: Target, namespace: str | None, after: datetime | None = None
    ) -> Self:
        """The pipeline's name comes from the target, never from the report. `after` is the time of the last alert."""
        pipeline = f"{namespace}/{target.pipeline}" if namespace else target.pipeline
        watched, failing = watched_checks(report, target.spec), failing_checks(report, target.spec)
        judged = sum(check.passed or check.failed for check in watched.values())
        rest = f", {len(watched) - judged} not judged" * (judged < len(watched))
        if reason == "recovered":
            passed = f"{'' if rest else 'all '}{judged} checks passed{rest}"
            summary = f"recovered; {passed}" if watched else "recovered"
        elif failing:
            summary = f"{len(failing)} of {len(watched)} checks failed{rest}: {', '.join(failing)}"
        else:
            summary = "the run was blocked" if report.status == "Blocked" else "the run failed"
        paragraphs = [f"... and {len(failing) - MAX_LISTED} more."] * (len(failing) > MAX_LISTED)
        date = f", for {report.date}" if report.date else ""
        paragraphs.append(f"Run {report.run_id}{date}: {_outcome(report, bool(failing))}")
        if location := report.targets.get(target.name):
            paragraphs.append(f"The results are in {location}.")
        columns, rows = result_table(report, target.spec)
        return cls(
            _id(pipeline, target.name, report.run_id, after and after.timestamp()),
            reason,
            pipeline,
            report.run_id,
            _one_line(f"[Envelope] {pipeline}: {'still failing; ' * (reason == 'still failing')}{summary}"),
            {name: watched[name] for name in failing[:MAX_LISTED]},
            paragraphs,
            reason == "recovered",
            attachment=(f"{target.file_stem}.csv", as_csv(columns, rows, target.spec.config)) if rows else None,
        )

    @classmethod
    def of_news(
        cls, target: Target, namespace: str, key: str, reason: str, summary: str, text: str, is_good_news: bool
    ) -> Self:
        """About the pipeline itself, and no run of it. `key` tells it from the pipeline's other news."""
        pipeline = f"{namespace}/{target.pipeline}"
        title = _one_line(f"[Envelope] {pipeline}: {summary}")
        return cls(_id(pipeline, target.name, key), reason, pipeline, "", title, {}, [text], is_good_news)

    @property
    def lines(self) -> list[str]:
        checks = [
            f"- {name}: {check.message}" + f" ({check.description})" * bool(check.description)
            for name, check in self.failed.items()
        ]
        return [*checks, *self.paragraphs, *(f"{heading}:\n{text}" for heading, text in self.verbatim.items())]


def _id(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:32]


def _outcome(report: RunReport, has_failures: bool) -> str:
    if report.status == "Running":
        return "these checks are not blocking, so the stream goes on." if has_failures else "the stream is running."
    if accepted := [name for name, check in report.checks.items() if check.accepted and not report.error]:
        return f"{', '.join(accepted)} was accepted for this run, so its outputs were published."
    if report.status == "Succeeded":
        return "these checks are not blocking, so its outputs were published." if has_failures else "it succeeded."
    published = f"Published: {', '.join(report.published)}." if report.published else "No output was published."
    # A driver that was killed could not say what it had published.
    cause = f"it was {report.error}" if f"{report.error}".startswith("stopped by") else f"it stopped: {report.error}"
    cause += "" if cause.endswith(("?", ".")) else "."
    return f"{cause} {published if report.exit_code is not None else ''}".strip()


def _one_line(text: str) -> str:
    # `=?` would start an encoded word, which mail readers decode, line breaks and all.
    return " ".join("".join(c if c.isprintable() else " " for c in text).replace("=?", "= ?").split())[:200]
