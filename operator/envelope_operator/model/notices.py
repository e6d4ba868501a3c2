"""Things to tell users of through Kubernetes Events."""

from dataclasses import dataclass
from datetime import datetime

from envelope_engine.core.events import EventType
from envelope_engine.core.report import ReportedEvent


@dataclass(frozen=True)
class Notice:
    # Tells this notice from the resource's others.
    key: str
    reason: str
    message: str
    time: datetime
    is_warning: bool = False


def from_lifecycle(run: str, event: ReportedEvent) -> Notice:
    reason = event.type.title().replace("_", "")
    failed = event.type is EventType.PIPELINE_EXCEPTION_OCCURRED
    return Notice(f"{run}/{event.number}", reason, event.message, event.time, failed)
