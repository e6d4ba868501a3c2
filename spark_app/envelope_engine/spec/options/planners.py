"""Options of planners."""

from enum import StrEnum
from typing import ClassVar, Self

from pydantic import model_validator

from envelope_engine.spec.model import Name, Names, key
from envelope_engine.spec.registry import Options, built_in


class Mutation(StrEnum):
    """What a planner asks of an output."""

    INSERT = "insert"
    OVERWRITE = "overwrite"


class PlannerOptions(Options):
    kind = "planner"
    emits: ClassVar[frozenset[Mutation]] = frozenset()


@built_in("append", "planners.append:AppendPlanner")
class AppendPlannerOptions(PlannerOptions):
    """Adds the step's rows to the output."""

    emits = frozenset({Mutation.INSERT})

    key_fields: Names | None = key("fields.key", "The natural key. Needed only with `uuid.key.enabled`.", None)
    uuid_key: bool = key("uuid.key.enabled", "Set the first key field to a new UUID in each row.", False)
    last_updated: Name | None = key("field.last.updated", "A field to add, with the run's start time as text.", None)

    @model_validator(mode="after")
    def _key_for_uuid(self) -> Self:
        if self.uuid_key is True:
            self.require("with 'uuid.key.enabled'", "key_fields")
        return self


@built_in("overwrite", "planners.overwrite:OverwritePlanner")
class OverwritePlannerOptions(PlannerOptions):
    """Replaces all that the output holds with the step's rows."""

    emits = frozenset({Mutation.OVERWRITE})
