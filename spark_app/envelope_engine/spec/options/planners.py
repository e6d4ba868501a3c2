"""Options of planners and partitioners."""

from collections import Counter
from enum import StrEnum
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Model, Name, Names, Text, is_deferred, key
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, any_value, built_in
from envelope_engine.spec.options.time_models import LONG_MILLIS, TimeModelOptions
from envelope_engine.spec.options.values import Condition, Duration

NATURAL_KEY = "The fields that identify a record."
KEY_OR_PRIMARY = f"{NATURAL_KEY} Unset, the table's primary key."
STAMP = "A field to add, with the run's start time as text, or as a timestamp if the table has one."

# The options that are proven on the native runtime.
FEED = any_value("key_fields", "time_fields", "sequence_fields", "delete_when", "delete_missing")
EVENT_TIME = FEED | any_value("value_fields", "surrogate_key", "event_time")
LAST_UPDATED = any_value("last_updated", "last_updated_fields", "last_updated_time")
VERSIONS = any_value("effective_from", "effective_to", "current_flag", "yes", "no", "carry_forward", "retention")
SYSTEM_TIME = any_value("system_from", "system_to", "system_time")


class Mutation(StrEnum):
    """What a planner asks of an output."""

    INSERT = "insert"
    UPDATE = "update"
    UPSERT = "upsert"
    DELETE = "delete"
    OVERWRITE = "overwrite"


class Ability(StrEnum):
    """What some outputs can do, besides taking changes."""

    SLICE = "replace a slice"
    REMEMBER = "remember deletes"
    READ = "give all its rows"
    UPKEEP = "be compacted"


class Partitioner(Model):
    """How planned rows are spread over tasks and files, by key. It changes no result."""

    type: Literal["hash", "range", "uuid"] = key(None, "`uuid` is a range of the first key field alone.", "range")


class PlannerOptions(Options):
    kind = "planner"
    emits: ClassVar[frozenset[Mutation]] = frozenset()
    # Whether it compares the step's rows with those that the output holds.
    reads_existing: ClassVar[bool] = False

    def unmet_by(self, accepted: frozenset[Mutation], abilities: frozenset[Ability]) -> list[str]:
        """What it needs with these options, and an output that can do only so much lacks."""
        return sorted(self.emits - accepted)

    @property
    def takes_snapshots(self) -> bool:
        """Whether it removes whatever the step lacks."""
        return False


@built_in("append", "transforms.planners.append:AppendPlanner", native=EVERY_OPTION)
class AppendPlannerOptions(PlannerOptions):
    """Adds the step's rows to the output."""

    emits = frozenset({Mutation.INSERT})

    key_fields: Names | None = key("fields.key", "The natural key. Needed only with `uuid.key.enabled`.", None)
    uuid_key: bool = key("uuid.key.enabled", "Set the first key field to a new UUID in each row.", False)
    last_updated: Name | None = key("field.last.updated", STAMP, None)

    @model_validator(mode="after")
    def _key_for_uuid(self) -> Self:
        if self.uuid_key is True:
            self.require("with 'uuid.key.enabled'", "key_fields")
        return self


@built_in("overwrite", "transforms.planners.overwrite:OverwritePlanner", native=any_value("where"))
class OverwritePlannerOptions(PlannerOptions):
    """Replaces what the output holds with the step's rows."""

    emits = frozenset({Mutation.OVERWRITE})

    where: Condition | None = key(None, "Replace only the rows that meet this SQL condition, as the step's must.", None)

    def unmet_by(self, accepted: frozenset[Mutation], abilities: frozenset[Ability]) -> list[str]:
        return super().unmet_by(accepted, abilities) or sorted({Ability.SLICE} - abilities if self.where else ())


class FeedOptions(PlannerOptions):
    """What the planners that take a change feed or a snapshot share."""

    sequence_fields: Names | None = key(
        "fields.sequence", "Numbers or times that order the records of one key and event time.", None
    )
    delete_when: Condition | None = key("delete.when", "The SQL condition that marks a record as a delete.", None)
    delete_missing: bool = key("delete.missing", "The step is a full snapshot: delete the keys that it lacks.", False)

    @property
    def takes_snapshots(self) -> bool:
        return self.delete_missing is True

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def ordering_fields(self) -> list[str]:
        """Those that order records as they are, with no time model."""
        return list(self.sequence_fields or ())

    def unmet_by(self, accepted: frozenset[Mutation], abilities: frozenset[Ability]) -> list[str]:
        deletes = bool(self.delete_when or self.delete_missing)
        needs = {
            Mutation.DELETE: deletes,
            Ability.REMEMBER: bool(self.sequence_fields) or (self.is_ordered and (deletes or not self.reads_existing)),
            Ability.READ: self.takes_snapshots,
        }
        lacking = [str(each) for each, is_needed in needs.items() if is_needed and each not in accepted | abilities]
        return super().unmet_by(accepted, abilities) + lacking

    @model_validator(mode="after")
    def _one_kind_of_source(self) -> Self:
        if self.takes_snapshots:
            self.forbid("with 'delete.missing'; a snapshot has one row a key", "delete_when", "sequence_fields")
        return self


@built_in("upsert", "transforms.planners.upsert:SystemTimeUpsertPlanner", native=FEED | any_value("last_updated"))
class UpsertPlannerOptions(FeedOptions):
    """Updates the rows whose key exists, and inserts the others."""

    emits = frozenset({Mutation.UPSERT})

    key_fields: Names | None = key("fields.key", KEY_OR_PRIMARY, None)
    time_fields: Names | None = key(
        "fields.timestamp", "The event time. With it, a stale record changes nothing.", None
    )
    last_updated: Name | None = key("field.last.updated", STAMP, None)

    @property
    def is_ordered(self) -> bool:
        return bool(self.ordering_fields)

    @property
    def ordering_fields(self) -> list[str]:
        return [*(self.time_fields or ()), *super().ordering_fields]

    @model_validator(mode="after")
    def _a_snapshot_has_no_order(self) -> Self:
        if self.takes_snapshots:
            self.forbid("with 'delete.missing'; use the eventtimeupsert planner", "time_fields")
        return self


@built_in("delete", "transforms.planners.delete:DeletePlanner", native=any_value("key_fields"))
class DeletePlannerOptions(PlannerOptions):
    """Deletes the rows that have one of the step's keys."""

    emits = frozenset({Mutation.DELETE})

    key_fields: Names | None = key("fields.key", KEY_OR_PRIMARY, None)


class EventTimeOptions(FeedOptions):
    """What the planners that go by event time share."""

    emits = frozenset({Mutation.INSERT, Mutation.UPDATE})
    reads_existing = True

    key_fields: Names = key("fields.key", NATURAL_KEY)
    time_fields: Names = key("fields.timestamp", "The event time: one field, or two for `nanoswithseqnum`.")
    value_fields: Names | None = key(
        "fields.values",
        "The fields that tell whether a record has changed. Unset, all but the time, the sequence and delete.when's.",
        None,
    )
    surrogate_key: Name | None = key("field.surrogate.key", "A field to add, with a UUID for each new row.", None)
    event_time: TimeModelOptions = key("time.model.event", "How the event time is held.", LONG_MILLIS)

    def times(self) -> dict[str, tuple[list[str], TimeModelOptions]]:
        """By key, the times that the planner adds: their fields and their model."""
        return {}

    def added_fields(self) -> list[str]:
        return [*(name for fields, _ in self.times().values() for name in fields), *filter(None, [self.surrogate_key])]

    @model_validator(mode="after")
    def _fields_fit(self) -> Self:
        if any(is_deferred(value) for value in vars(self).values()):
            return self
        for at, (fields, model) in ({"fields.timestamp": (self.time_fields, self.event_time)} | self.times()).items():
            if len(fields) != model.width and not model.is_opaque:
                raise ValueError(f"'{at}' must name {model.width} field(s) with the time model {model.type}")
        if self.takes_snapshots and len(self.time_fields) > 1:
            raise ValueError(f"'delete.missing' cannot be used with the time model {self.event_time.type}")
        roles = [*self.key_fields, *self.time_fields, *(self.sequence_fields or ()), *self.added_fields()]
        for name, count in Counter(map(str.lower, roles)).items():
            if count > 1:
                raise ValueError(
                    f"the field '{name}' has two roles; the key, time, sequence and each added field need their own"
                )
        return self


class LastUpdatedOptions(EventTimeOptions):
    last_updated: Name | None = key("field.last.updated", "A field to add, with the time of the last change.", None)
    last_updated_fields: Names | None = key("fields.last.updated", "The same as a list.", None)
    last_updated_time: TimeModelOptions = key("time.model.last.updated", "How that time is held.", LONG_MILLIS)

    @property
    def stamp_fields(self) -> list[str]:
        return self.last_updated_fields or ([self.last_updated] if self.last_updated else [])

    def times(self) -> dict[str, tuple[list[str], TimeModelOptions]]:
        return {"fields.last.updated": (self.stamp_fields, self.last_updated_time)} if self.stamp_fields else {}

    @model_validator(mode="after")
    def _one_spelling(self) -> Self:
        if self.last_updated:
            self.forbid("with 'field.last.updated'", "last_updated_fields")
        return self


@built_in(
    "eventtimeupsert", "transforms.planners.event_time_upsert:EventTimeUpsertPlanner", native=EVENT_TIME | LAST_UPDATED
)
class EventTimeUpsertOptions(LastUpdatedOptions):
    """Keeps, for each key, the record with the latest event time."""


class VersionsOptions(EventTimeOptions):
    """What the planners that keep every version share."""

    current_flag: Name | None = key("field.current.flag", "A field to add that marks the current version.", None)
    yes: Text = key("current.flag.value.yes", "Its value for the current version.", "Y")
    no: Text = key("current.flag.value.no", "Its value for the others.", "N")
    carry_forward: bool = key("carry.forward.when.null", "Fill each null from the version before.", False)
    unchanged_value: Name | None = key(
        "unchanged.value", "Text or bytes that stand for the key's value before, as Debezium's placeholder does.", None
    )
    retention: Duration = key(
        "memory.retention", "For how long after its arrival a record that starts no version is remembered.", "30d"
    )

    def added_fields(self) -> list[str]:
        return [*super().added_fields(), *filter(None, [self.current_flag])]

    @model_validator(mode="after")
    def _flags_differ(self) -> Self:
        if self.yes == self.no:
            raise ValueError("'current.flag.value.yes' and 'current.flag.value.no' must differ")
        if self.takes_snapshots:
            self.forbid("with 'delete.missing'; a snapshot has all its values", "unchanged_value")
        if self.carry_forward is True:
            self.forbid(
                "with 'carry.forward.when.null', which needs every record; use the time model nanoswithseqnum",
                "sequence_fields",
            )
        return self


@built_in("history", "transforms.planners.history:EventTimeHistoryPlanner", native=EVENT_TIME | LAST_UPDATED | VERSIONS)
class HistoryOptions(LastUpdatedOptions, VersionsOptions):
    """Keeps every version of each key, with the span of event time in which it held: a Type 2 dimension."""

    effective_from: Names = key("fields.effective.from", "The field to add for the start of that span.")
    effective_to: Names = key("fields.effective.to", "The field to add for its last instant.")

    def times(self) -> dict[str, tuple[list[str], TimeModelOptions]]:
        return {
            "fields.effective.from": (self.effective_from, self.event_time),
            "fields.effective.to": (self.effective_to, self.event_time),
        } | super().times()


@built_in(
    "bitemporal", "transforms.planners.bitemporal:BitemporalHistoryPlanner", native=EVENT_TIME | VERSIONS | SYSTEM_TIME
)
class BitemporalOptions(VersionsOptions):
    """Like `history`, and also keeps what the table said before each change, with its span of system time."""

    effective_from: Names = key("fields.event.time.effective.from", "The field to add for the event span's start.")
    effective_to: Names = key("fields.event.time.effective.to", "The field to add for its last instant.")
    system_from: Names = key("fields.system.time.effective.from", "The field to add for the system span's start.")
    system_to: Names = key("fields.system.time.effective.to", "The field to add for its last instant.")
    system_time: TimeModelOptions = key("time.model.system", "How the system time is held.", LONG_MILLIS)

    def times(self) -> dict[str, tuple[list[str], TimeModelOptions]]:
        return {
            "fields.event.time.effective.from": (self.effective_from, self.event_time),
            "fields.event.time.effective.to": (self.effective_to, self.event_time),
            "fields.system.time.effective.from": (self.system_from, self.system_time),
            "fields.system.time.effective.to": (self.system_to, self.system_time),
        }
