"""The DQTarget: where results are written and who is told of failures."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.options.base import Model, Name, Text, is_deferred, key
from envelope_engine.spec.options.values import AnyPath, Character, Duration, Separator, seconds_of

TargetType = Literal["SYSTEM", "CHECKS", "LOAD-CHECKS", "FILE-METRICS", "COLUMNAR-METRICS", "COMPOSED-METRICS"]
# A pattern that counts Unicode letters is slow to compile.
FileName = Annotated[str, Field(pattern=r"^\w[\w. -]*$", max_length=100)]
# Without % and !, with which some servers relay to another domain.
ADDRESS = re.compile(r"[A-Za-z0-9.#&'*+/=?^_`|~-]{1,64}@[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?")


def _address(text: str) -> str:
    if not ADDRESS.fullmatch(text):
        raise ValueError(f"{text!r} is not one plain address such as team@example.com")
    return text


class PipelineRef(Model):
    """One pipeline of the same namespace."""

    name: Name = key(None, "The pipeline's name.")


class Requirement(Model):
    """A condition on one label."""

    label: Name = key("key", "The label.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = key(None, "The condition.")
    values: list[Text] = key(None, "The values, for In and NotIn.", [])

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.label) in self.values if self.values else self.label in labels
        return found == (self.operator in ("In", "Exists"))

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need 'values'; Exists and DoesNotExist take none")
        return self


class Selector(Model):
    """The pipelines of the same namespace that have these labels. Empty, it selects them all."""

    match_labels: dict[str, Text] = key("matchLabels", "Labels that must all match.", {})
    match_expressions: list[Requirement] = key("matchExpressions", "Conditions that must all hold.", [])

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(r.holds(labels) for r in self.match_expressions)


class ResultFile(Model):
    file_format: Literal["csv", "json", "parquet"] = key("fileFormat", "The file's format.", "csv")
    path: AnyPath = key(None, "The folder.")
    delimiter: Separator = key(None, "The separator of a CSV file.", ",")
    quote: Character = key(None, "Its quote character.", '"')
    escape: Character | None = key(None, "What escapes a quote. Unset, quotes are doubled.", None)
    quoted: bool = key(None, "Quote every value.", False)
    quote_mode: Literal["ALL", "MINIMAL", "NONE"] = key("quoteMode", "ALL is the same as `quoted`.", "MINIMAL")

    @property
    def quotes_all(self) -> bool:
        return self.quoted is True or self.quote_mode == "ALL"

    @model_validator(mode="after")
    def _characters_differ(self) -> Self:
        characters = [self.delimiter, self.quote]
        if not is_deferred(characters) and (
            any(len(each) != 1 for each in characters) or self.delimiter in (self.quote, self.escape)
        ):
            raise ValueError("'delimiter' and 'quote' must be two different characters")
        return self


class TargetFile(ResultFile):
    """Where and how results are written."""

    savemode: Literal["append", "overwrite"] = key(None, "A new file for each run, or one that is replaced.", "append")
    html: bool = key(None, "Also write the run's page beside it, however the run ends.", False)


class Webhook(Model):
    """A second channel for alerts."""

    name: str = key(
        None, "Which of the operator's webhooks: a key of its Secret.", pattern=r"^[\w.-]+$", max_length=100
    )
    format: Literal["json", "slack", "teams"] = key(None, "What the receiver expects.", "json")


def _target_type(name: Any) -> Any:
    """DataQuality's later versions write FILE_METRICS and COLUMN_METRICS."""
    return (
        name.upper().replace("_", "-").replace("COLUMN-", "COLUMNAR-")
        if isinstance(name, str) and "_" in name and "$" not in name
        else name
    )


def _is_among(check: str, written: str) -> bool:
    return check == written or (written.endswith("*") and check.startswith(written[:-1]))


class TargetSpec(Model):
    """Results to write, and for a SYSTEM target the people to tell when checks fail."""

    pipeline_ref: PipelineRef | None = key("pipelineRef", "The pipeline. Set this or pipelineSelector.", None)
    pipeline_selector: Selector | None = key("pipelineSelector", "The pipelines, by label.", None)
    type: Annotated[TargetType, BeforeValidator(_target_type)] = key(
        None, "What it writes. SYSTEM writes and alerts on checkList."
    )
    id: FileName | None = key(None, "Names the file. Unset, the type or, for SYSTEM, the resource's name.", None)
    check_list: list[Name] = key(
        "checkList",
        "SYSTEM: the ids of the checks to watch, or their start and `*`. With [], it watches only the runs.",
        [],
    )
    mailing_list: list[Annotated[str, AfterValidator(_address)]] = key(
        "mailingList", "SYSTEM: who gets mail when one of them, or the run, fails.", [], max_length=100
    )
    webhook: Webhook | None = key(None, "SYSTEM: a webhook that gets the same alerts.", None)
    repeat_interval: Duration = key("repeatInterval", "SYSTEM: how long the same failure stays quiet.", "4h")
    config: TargetFile | None = key(None, "The results file. A SYSTEM target that only alerts may leave it out.", None)

    @property
    def alerts(self) -> bool:
        return bool(self.mailing_list or self.webhook)

    @property
    def repeat_seconds(self) -> float:
        return seconds_of(self.repeat_interval)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        self.exactly_one("pipeline_ref", "pipeline_selector")
        if self.type != "SYSTEM":
            only_system = ("check_list", "mailing_list", "webhook", "repeat_interval")
            self.forbid(f"with type {self.type}; only a SYSTEM target alerts", *only_system)
            self.require(f"with type {self.type}", "config")
        elif not self.written("check_list"):
            raise ValueError("a SYSTEM target needs a 'checkList': ['*'] for all checks, or [] for only the runs")
        elif not (self.alerts or self.config):
            raise ValueError("a SYSTEM target needs a 'mailingList', a 'webhook' or a 'config'")
        return self

    def binds(self, pipeline: str, labels: Mapping[str, str]) -> bool:
        if self.pipeline_selector:
            return self.pipeline_selector.selects(labels)
        return self.pipeline_ref is not None and self.pipeline_ref.name == pipeline

    def watches(self, check: str) -> bool:
        return any(_is_among(check, written) for written in self.check_list)

    def check_ids_exist(self, known: Collection[str]) -> None:
        """`known` holds the checks of all bound pipelines together."""
        unmatched = (
            each for each in self.check_list if each not in known and not any(_is_among(n, each) for n in known)
        )
        if unknown := [check for check in unmatched if not is_deferred(check)]:
            raise ConfigError(
                *(
                    f"checkList: no bound pipeline has the check '{check}'{suggest(check, known)}"
                    for check in unknown[:20]
                )
            )


@dataclass(frozen=True)
class Target:
    """A target bound to one pipeline."""

    name: str
    spec: TargetSpec
    pipeline: str
    # It stands in the pipeline's own DataQuality file.
    is_own: bool = False

    @property
    def file_stem(self) -> str:
        return self.spec.id or (self.name if self.spec.type == "SYSTEM" else self.spec.type)

    @property
    def folder(self) -> str | None:
        if self.spec.config is None:
            return None
        path = self.spec.config.path
        return posixpath.join(path, self.pipeline) if self.spec.pipeline_selector else path.rstrip("/") or path
