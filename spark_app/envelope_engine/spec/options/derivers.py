"""Options of derivers."""

import re
from typing import Self

from pydantic import model_validator

from envelope_engine.spec.model import Name, TextMap, key
from envelope_engine.spec.options.values import LocalPath
from envelope_engine.spec.registry import Options, built_in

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


@built_in("sql", "derivers.sql:SqlDeriver")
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
