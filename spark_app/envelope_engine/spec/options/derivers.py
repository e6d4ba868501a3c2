"""Options of derivers."""

import re
from typing import Literal, Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Count, Name, Named, Names, Text, TextMap, key
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, any_value, built_in
from envelope_engine.spec.options.rules import RuleOptions
from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.spec.options.values import LocalPath

FILE_AS_TABLE = re.compile(r"\b(parquet|csv|json|orc|text|avro)\s*\.\s*`", re.IGNORECASE)


class DeriverOptions(Options):
    kind = "deriver"

    @property
    def reads_outside(self) -> bool:
        """Whether it reads stored data, and so has to wait for earlier outputs as an input does."""
        return False

    @property
    def has_errored(self) -> bool:
        """Whether it adds the step `<step>_errored`."""
        return self.is_opaque

    def steps_named(self) -> dict[str, str]:
        """The other steps that these options name, by key."""
        return {}

    def check_dependencies(self, dependencies: list[str]) -> None:
        """Raise ValueError if the step's data dependencies do not suit this deriver."""


@built_in("sql", "transforms.derivers.sql:SqlDeriver", native=any_value("literal", "file", "parameters"))
class SqlDeriverOptions(DeriverOptions):
    """Runs a Spark SQL query, in which each earlier step is a table."""

    literal: Name | None = key("query.literal", "The query.", None)
    file: LocalPath | None = key("query.file", "A UTF-8 file that holds the query.", None)
    parameters: TextMap = key("parameter", "`parameter.NAME` replaces `${NAME}` in the query.", {})

    @property
    def reads_outside(self) -> bool:
        return bool(FILE_AS_TABLE.search(self.literal or ""))

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        self.exactly_one("literal", "file")
        return self


@built_in("passthrough", "transforms.derivers.passthrough:PassthroughDeriver", native=EVERY_OPTION)
class PassthroughOptions(DeriverOptions):
    """The rows of all the dependencies together. They must have the same columns."""

    def check_dependencies(self, dependencies: list[str]) -> None:
        if not dependencies:
            raise ValueError("passthrough needs at least one data step in 'dependencies'")


class OneStepOptions(DeriverOptions):
    step: Name | None = key(None, "The step to read. It may be left out if there is one dependency.", None)

    def steps_named(self) -> dict[str, str]:
        return dict.fromkeys(self.written("step"), self.step or "")

    def check_dependencies(self, dependencies: list[str]) -> None:
        if len(dependencies) != 1:
            self.require(f"with {len(dependencies)} data steps in 'dependencies'", "step")


class SomeFieldsOptions(OneStepOptions):
    include: Names | None = key("include-fields", "Only these fields.", None)
    exclude: Names | None = key("exclude-fields", "All fields but these.", None)

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.include:
            self.forbid("with 'include-fields'", "exclude")
        return self


@built_in("select", "transforms.derivers.select:SelectDeriver", native=EVERY_OPTION)
class SelectOptions(SomeFieldsOptions):
    """Keeps or drops columns."""

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        self.exactly_one("include", "exclude")
        return self


@built_in("hash", "transforms.derivers.hash:HashDeriver", native=EVERY_OPTION)
class HashOptions(SomeFieldsOptions):
    """Adds the MD5 of a row's values, each followed by the delimiter."""

    field: Name = key("hash-field", "The field to add.", "hash")
    delimiter: str = key(None, "What follows each value.", "")
    null_string: str = key("null-string", "What stands for null.", "__NULL__")


@built_in("distinct", "transforms.derivers.distinct:DistinctDeriver", native=EVERY_OPTION)
class DistinctOptions(OneStepOptions):
    """Drops repeated rows."""


@built_in("latest", "transforms.derivers.latest:LatestDeriver", native=EVERY_OPTION)
class LatestOptions(OneStepOptions):
    """Keeps one row for each key: one with the highest timestamp."""

    key_fields: Names = key("key-fields", "The key.")
    timestamp_field: Name = key("timestamp-field", "The field that orders a key's rows. Null is lowest.")


@built_in("in-list", "transforms.derivers.in_list:InListDeriver", native=EVERY_OPTION)
class InListOptions(OneStepOptions):
    """Keeps the rows whose field holds one of some values."""

    field: Name | None = key(None, "The field. It may be left out if there is only one.", None)
    literal: list[Text] | None = key("values.literal", "The values.", None)
    reference_step: Name | None = key("values.reference.step", "The step that holds the values.", None)
    reference_field: Name | None = key("values.reference.field", "Its field, if it has several.", None)
    batch_size: Count = key("values.reference.batch-size", "Has no effect: the values are joined, not listed.", 1000)

    def steps_named(self) -> dict[str, str]:
        return super().steps_named() | dict.fromkeys(self.written("reference_step"), self.reference_step or "")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.exactly_one("literal", "reference_step")
        if self.literal is not None:
            self.forbid("with 'values.literal'", "reference_field", "batch_size")
        return self


@built_in("pivot", "transforms.derivers.pivot:PivotDeriver", native=EVERY_OPTION)
class PivotOptions(OneStepOptions):
    """Turns key-value rows into one row for each entity, with a column for each key."""

    step: Name = key("step.name", "The step to read.")
    entity_fields: Names = key("entity.key.field.names", "The fields that tell entities apart.")
    key_field: Name = key("pivot.key.field.name", "The field whose values name the new columns.")
    value_field: Name = key("pivot.value.field.name", "The field that fills them.")
    keys_source: Literal["dynamic", "static"] = key(
        "pivot.keys.source", "Take all keys, or the listed ones.", "dynamic"
    )
    keys: list[Text] | None = key("pivot.keys.list", "The keys, for the static source.", None)

    @model_validator(mode="after")
    def _keys_fit_source(self) -> Self:
        if self.keys_source == "static":
            self.require("with the static source", "keys")
        elif self.keys_source == "dynamic":
            self.forbid("unless 'pivot.keys.source' is static", "keys")
        return self


@built_in("nest", "transforms.derivers.nest:NestDeriver", native=EVERY_OPTION)
class NestOptions(DeriverOptions):
    """Adds to each row of one step an array of the matching rows of another."""

    parents: Name = key("nest.into", "The step that gets the array.")
    children: Name = key("nest.from", "The step whose rows fill it. Each must match a row of the other.")
    key_fields: Names = key("key.field.names", "The fields that both have.")
    field: Name = key("nested.field.name", "The array's name.")

    def steps_named(self) -> dict[str, str]:
        return {"nest.into": self.parents, "nest.from": self.children}


@built_in("exclude", "transforms.derivers.exclude:ExcludeDeriver", native=EVERY_OPTION)
class ExcludeOptions(DeriverOptions):
    """Keeps the rows of one step that match no row of another."""

    compare: Name = key(None, "The step whose rows are kept or dropped.")
    others: Name = key("with", "The step to match them with.")
    fields: Names = key("field.names", "The fields that must all be equal for a match.")

    def steps_named(self) -> dict[str, str]:
        return {"compare": self.compare, "with": self.others}


@built_in("join", "transforms.derivers.join:JoinDeriver", native=EVERY_OPTION)
class JoinOptions(DeriverOptions):
    """Joins the two dependencies as DataQuality does: their other columns get the prefixes `l_` and `r_`."""

    fields: Names = key("field.names", "The fields that both have.")
    how: Literal[
        "inner", "left", "left_outer", "right", "right_outer", "outer", "full", "full_outer", "leftsemi", "leftanti"
    ] = key(None, "The kind of join.", "inner")

    def check_dependencies(self, dependencies: list[str]) -> None:
        if len(dependencies) != 2:
            raise ValueError(f"join needs two data steps in 'dependencies', not {len(dependencies)}")


@built_in("translate", "transforms.derivers.translate:TranslateDeriver", native=EVERY_OPTION)
class TranslateOptions(OneStepOptions):
    """Replaces a field with those that a translator finds in it. Other rows go to `<step>_errored`."""

    field: Name = key(None, "The field that holds the message.")
    translator: TranslatorOptions = key(None, "The translator.")

    @property
    def has_errored(self) -> bool:
        return True


@built_in("parse-json", "transforms.derivers.parse_json:ParseJSONDeriver", native=EVERY_OPTION)
class ParseJsonOptions(OneStepOptions):
    """Replaces a field of JSON text with its fields. Malformed text fails the run unless `option.mode` is set."""

    field: Name = key(None, "The field that holds the JSON.")
    declared_schema: SchemaOptions = key("schema", "The JSON's fields and their types.")
    as_struct: bool = key("as-struct", "Put the fields in one struct.", False)
    struct_field: Name | None = key("struct-field", "That struct's name.", None)
    spark_options: TextMap = key("option", "`option.NAME` sets Spark's JSON option NAME.", {})

    @model_validator(mode="after")
    def _struct_has_name(self) -> Self:
        if self.as_struct is True:
            self.require("with 'as-struct'", "struct_field")
        elif self.as_struct is False:
            self.forbid("without 'as-struct'", "struct_field")
        return self


@built_in("sparkml", "transforms.derivers.sparkml:SparkMLDeriver")
class SparkMlOptions(OneStepOptions):
    """Applies a saved Spark ML PipelineModel."""

    saved_model: LocalPath = key("model-path", "The folder that the model was saved in.")

    @property
    def reads_outside(self) -> bool:
        return True


@built_in("dq", "transforms.derivers.dq:DataQualityDeriver", native=EVERY_OPTION)
class DqOptions(OneStepOptions):
    """Applies rules: to each row, adding a map of results, or to the data set, giving a row for each rule."""

    step: Name | None = key("dataset", "The step to check. It may be left out if there is one dependency.", None)
    scope: Literal["row", "dataset"] = key(None, "What each result is about.")
    rules: Named[RuleOptions] = key(None, "The rules by name.", min_length=1)
    results_field: Name = key("resultsfield", "The field to add, in row scope.", "results")

    @property
    def has_errored(self) -> bool:
        return any(rule.quarantine or rule.is_opaque for rule in self.rules.values())

    def steps_named(self) -> dict[str, str]:
        named = {
            f"rules.{name}.{at}": step for name, rule in self.rules.items() for at, step in rule.steps_named().items()
        }
        return super().steps_named() | named

    @model_validator(mode="after")
    def _rules_fit_scope(self) -> Self:
        for name, rule in self.rules.items():
            if rule.dataset_only and self.scope == "row":
                raise ValueError(f"the rule '{name}' is of type {rule.type}, which needs scope = dataset")
            if rule.quarantine is True and self.scope == "dataset":
                raise ValueError(f"the rule '{name}' can quarantine rows only with scope = row")
        return self
