"""Lifecycle events."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any
from uuid import uuid4


class EventType(StrEnum):
    PIPELINE_STARTED = "PIPELINE_STARTED"
    PIPELINE_FINISHED = "PIPELINE_FINISHED"
    PIPELINE_EXCEPTION_OCCURRED = "PIPELINE_EXCEPTION_OCCURRED"
    STEPS_EXTRACTED = "STEPS_EXTRACTED"
    EXECUTION_MODE_DETERMINED = "EXECUTION_MODE_DETERMINED"
    DATA_STEP_WRITTEN_TO_OUTPUT = "DATA_STEP_WRITTEN_TO_OUTPUT"
    DATA_STEP_DATA_GENERATED = "DATA_STEP_DATA_GENERATED"

    @property
    def envelope_name(self) -> str:
        """As Envelope stores it, such as envelope.pipeline.started."""
        return f"envelope.{self.lower().replace('_', '.')}"


# DATA_STEP_DATA_GENERATED makes the runtime compute and count every step on its own.
FREE_EVENT_TYPES = frozenset(EventType) - {EventType.DATA_STEP_DATA_GENERATED}


@dataclass(frozen=True)
class Event:
    type: EventType
    message: str
    metadata: dict[str, Any]
    id: str = field(default_factory=lambda: str(uuid4()))
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
