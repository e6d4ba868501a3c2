"""Wording an alert."""

import hashlib
from email.message import EmailMessage
from email.utils import format_datetime

from envelope_engine.alerts.results import checks_csv, watched_checks
from envelope_engine.events.report import RunReport, now
from envelope_engine.spec.targets import Target


def failing_checks(report: RunReport, target: Target) -> list[str]:
    return [name for name, result in watched_checks(report, target.spec).items() if result.failed]


def is_due(report: RunReport, target: Target) -> bool:
    return bool(target.spec.mailing_list and failing_checks(report, target))


def compose(report: RunReport, target: Target, sender: str, namespace: str | None = None) -> EmailMessage:
    """Recipients and the pipeline's name come from the target, never from the report."""
    pipeline = f"{namespace}/{target.pipeline}" if namespace else target.pipeline
    watched, failing = watched_checks(report, target.spec), failing_checks(report, target)
    message = EmailMessage()
    message["From"] = sender
    message["To"] = ", ".join(target.spec.mailing_list)
    message["Subject"] = _one_line(
        f"[Envelope] {pipeline}: {len(failing)} of {len(watched)} checks failed: {', '.join(failing)}"
    )
    message["Date"] = format_datetime(now())
    # The same for a resend, so that mail systems can drop the copy.
    identity = hashlib.sha256(f"{pipeline}\0{target.name}\0{report.run_id}".encode()).hexdigest()[:32]
    message["Message-ID"] = f"<{identity}@envelope.dev>"
    message["Auto-Submitted"] = "auto-generated"

    lines = [f"Checks failed in the run {report.run_id} of the pipeline {pipeline}.", ""]
    for name in failing:
        lines.append(f"- {name}: {watched[name].message}")
        if watched[name].description:
            lines.append(f"  {watched[name].description}")
    lines += ["", _outcome(report), "The results of all the watched checks are attached."]
    if location := report.targets.get(target.name):
        lines.append(f"They are also in {location}.")
    message.set_content("\n".join([*lines, "", f"You are on the mailing list of the DQTarget {target.name}."]))
    message.add_attachment(checks_csv(report, target.spec), subtype="csv", filename=f"{target.file_stem}.csv")
    return message


def _outcome(report: RunReport) -> str:
    if report.status == "Succeeded":
        return "These checks are not blocking, so the run's outputs were published."
    published = f"Published: {', '.join(report.published)}." if report.published else "No output was published."
    return f"The run stopped: {report.error}\n{published}"


def _one_line(text: str) -> str:
    # `=?` would start an encoded word, which mail readers decode, line breaks and all.
    return " ".join("".join(c if c.isprintable() else " " for c in text).replace("=?", "= ?").split())[:200]
