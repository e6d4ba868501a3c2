"""The EnvelopeRun: a request to run a pipeline for a date or a range."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from envelope_engine.spec.formats.redaction import SECRET_NAME
from envelope_engine.spec.model.targets import PipelineRef
from envelope_engine.spec.options.base import Model, Name, SeveralProblems, TextMap, key

DATE_LENGTH = len("2026-03-01")
# Nothing that could end a quote, call a function, start a comment, climb out of a folder or name a variable.
PLAIN_VALUE = re.compile(r"(?!.*(\.\.|--))[\w .,:/@+=-]{0,200}")


def _date_or_time(text: str) -> str:
    try:
        if not re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", text) or not 1900 <= datetime.fromisoformat(text).year < 3000:
            raise ValueError
    except ValueError:
        raise ValueError(f"'{text}' is no date such as 2026-03-01, or time such as 2026-03-01T14:00") from None
    return text


When = Annotated[str, BeforeValidator(str), AfterValidator(_date_or_time)]


class RunRequestSpec(Model):
    """Runs of a pipeline for a date or a range, also of ticks that have succeeded. It cannot be edited."""

    pipeline_ref: PipelineRef = key("pipelineRef", "The pipeline.")
    date: When | None = key(None, "One date in the pipeline's time zone, or the time of one tick.", None)
    first: When | None = key("from", "In place of `date`, the first date or time of a range.", None)
    last: When | None = key("to", "Its last, included.", None)
    parameters: TextMap = key(None, "Other values for names in the pipeline's `parameters`.", {})
    accept: list[Name] = key(None, "The checks in spite of which these runs publish.", [], max_length=100)
    downstream: bool = key(None, "Also run, for those times, each pipeline that comes after it.", False)
    ignores_upstream: bool = key("ignoreUpstream", "Do not wait for upstream ticks that have not succeeded.", False)
    parallelism: int = key(None, "How many runs of one pipeline may be active together.", 1, ge=1, le=20)
    kept_seconds: int = key(
        "ttlSecondsAfterFinished", "When it is deleted, unless Helm, Argo CD or Flux made it.", 30 * 86_400, ge=0
    )

    def bounds(self, zone: tzinfo) -> tuple[datetime, datetime]:
        """The first and the last instant. A date stands for all of its day."""
        texts = [self.date or self.first or "", self.date or self.last or ""]
        first, last = (each.replace(tzinfo=each.tzinfo or zone) for each in map(datetime.fromisoformat, texts))
        return first, last + timedelta(days=1, seconds=-1) if len(texts[1]) == DATE_LENGTH else last

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.date:
            self.forbid("with 'date'", "first", "last")
        elif not (self.first and self.last):
            raise ValueError("set 'date', or both 'from' and 'to'")
        elif self.first[:DATE_LENGTH] > self.last[:DATE_LENGTH]:
            raise ValueError(f"'from' ({self.first}) is after 'to' ({self.last})")
        for name, value in self.parameters.items():
            if SECRET_NAME.search(name):
                raise SeveralProblems(f"parameters.{name}: only the pipeline's author may set a secret")
            if not PLAIN_VALUE.fullmatch(value):
                allowed = "up to 200 letters, digits, spaces and any of _ . , : / @ + = -, without .. or --"
                raise SeveralProblems(f"parameters.{name}: a run's value may hold {allowed}")
        return self
