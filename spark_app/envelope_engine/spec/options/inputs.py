"""Options of inputs."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from envelope_engine.spec.options.base import Model, Name, key
from envelope_engine.spec.options.registry import Options
from envelope_engine.spec.options.values import Duration

# What later uses of an input's rows see: the same rows, also what this run has published since, or anyone's changes.
Consistency = Literal["snapshot", "own-writes", "live"]


class Incremental(Model):
    """Each run takes only the rows or files that no run has published yet."""

    column: Name | None = key(
        None, "A number or a time that grows. Unset, an input of files takes the new files.", None
    )
    lookback: Duration | None = key(
        None,
        "How far below the cursor a late row is still taken: a duration, or a number. "
        "Unset, an hour, a day for dates, and for numbers as far as the last 10,000 rows.",
        None,
    )
    nulls: Literal["fail", "skip", "take"] = key(None, "What to do with a row whose column is null.", "fail")
    changed: Literal["fail", "take"] = key(None, "What to do with a file that has changed since it was taken.", "fail")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.column:
            self.forbid("with 'column'", "changed")
        else:
            self.forbid("without 'column'", "lookback", "nulls")
        return self


def _spelt_out(value: Any) -> Any:
    return {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}.get(str(value).lower(), value)


class InputOptions(Options):
    kind = "input"

    allow_empty: bool = key("allow-empty", "With no rows, it may empty a table that a later step overwrites.", False)

    @property
    def has_errored(self) -> bool:
        """Whether it adds the step `<step>_errored`."""
        return self.is_opaque

    @property
    def consistency(self) -> Consistency:
        """Unless it says otherwise, the engine computes its rows once wherever two uses could differ."""
        return "live"

    @property
    def reads_only_local_files(self) -> bool:
        """Whether a test case may read this input, and so need not give its rows."""
        return False

    @property
    def increments(self) -> Incremental | None:
        return None

    @property
    def is_stream(self) -> bool:
        return False

    @property
    def stops_if_all_errored(self) -> bool:
        """Whether a micro-batch with no readable message ends the stream, unless a step takes `<step>_errored`."""
        return False

    @property
    def window_millis(self) -> int | None:
        return None

    @property
    def slide_millis(self) -> int | None:
        return None


class IncrementalOptions(InputOptions):
    """An input that can keep a cursor."""

    incremental: Annotated[
        Incremental | None, BeforeValidator(_spelt_out, json_schema_input_type=Incremental | bool)
    ] = key(None, "Take only what is new. `true` takes new files.", None)

    # Whether it can do so without a column.
    takes_new_files: ClassVar[bool] = False

    @property
    def increments(self) -> Incremental | None:
        return self.incremental

    @model_validator(mode="after")
    def _has_a_cursor(self) -> Self:
        if isinstance(self.incremental, Incremental) and not (self.incremental.column or self.takes_new_files):
            raise ValueError("'incremental' needs a 'column' that grows, such as the time of a row's last change")
        return self
