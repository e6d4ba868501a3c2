"""What the statuses of all kinds share. The status models also give the CRDs their schemas."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from envelope_operator.model.resources import Object

MAX_MESSAGE = 4000


def about(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


def timestamp(moment: datetime) -> str:
    """These sort as their times do."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text)


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Condition(Part):
    """A standard Kubernetes condition."""

    type: str = about("What it is about.", ...)
    status: Literal["True", "False"] = about("Whether it holds.", ...)
    reason: str = about("Why, in one word.", ...)
    message: str = about("Why, for people.", "")
    observed_generation: int = about("The generation that it describes.", 0)
    last_transition_time: str = about("When its status last changed.", "")


class Status(Part):
    # kstatus reads a resource with no status as ready, so the CRD gives this default.
    observed_generation: int = about("The generation that this status describes.", -1)
    message: str = about("What is going on, or what went wrong.", "")
    conditions: list[Condition] = about("Ready, Reconciling and Stalled, as kstatus reads them, and others.", [])
    origin: str | None = about("The uid that it had at first. A restore from a backup keeps it.")

    @classmethod
    def of(cls, resource: Object) -> Self:
        return cls.model_validate(resource.get("status") or {})

    def as_object(self) -> Object:
        return self.model_dump(mode="json", exclude_none=True)

    def set_conditions(self, generation: int, wanted: Sequence[tuple[str, bool, str, str]], now: datetime) -> None:
        """Each of `wanted` is a type, whether it holds, a reason and a message."""
        since = {(old.type, old.status): old.last_transition_time for old in self.conditions}
        self.observed_generation = generation
        self.conditions = [
            Condition(
                type=kind,
                status="True" if holds else "False",
                reason=reason,
                message=message[:MAX_MESSAGE],
                observed_generation=generation,
                last_transition_time=since.get((kind, "True" if holds else "False"), timestamp(now)),
            )
            for kind, holds, reason, message in wanted
        ]
