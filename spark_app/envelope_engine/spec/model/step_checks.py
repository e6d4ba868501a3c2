"""A step's `checks`: short spellings of metrics and the checks on them."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.metrics import Amount
from envelope_engine.spec.options.base import Model, Name, Number, Text, is_deferred, key
from envelope_engine.spec.options.values import Duration

FORMS = (
    *("unique", "not_null", "accepted", "references", "every_row"),
    *("rows", "fresh", "usual", "matches", "changes"),
)
OF_ONE_ROW = ("not_null", "accepted", "every_row")
BY = "Judge each group of these columns. One that vanishes fails."


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _for_all(value: Any) -> Any:
    return value if isinstance(value, dict) else {"*": value}


Columns = Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1)]
Values = Annotated[list[Text], Field(min_length=1)]


class RowCount(Model):
    min: Number | None = key(None, "The fewest rows.", None)
    max: Number | None = key(None, "The most rows.", None)
    by: Columns | None = key(None, BY, None)

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("set 'min', 'max' or both")
        return self


class Fresh(Model):
    column: Name = key(None, "A column of times.")
    within: Duration = key(None, "The greatest age of its newest value.")
    by: Columns | None = key(None, BY, None)


class Usual(Model):
    metric: Name = key(None, "`rows`, a SQL aggregate such as `sum(amount)`, or the id of a metric.", "rows")
    by: Columns | None = key(None, BY, None)


class Matches(Model):
    step: Name = key(None, "The step that must have the same rows.")
    key_columns: Columns = key("key", "The columns that pair the rows.")
    columns: Columns | None = key(None, "The columns to compare. Unset, all that both steps have.", None)
    tolerance: Annotated[dict[str, Amount], BeforeValidator(_for_all)] = key(
        None, "How far two numbers may differ, such as 0.01 or 1%. One for all columns, or by column.", {}
    )


class Changes(Model):
    insert: Amount | None = key("inserted.max", "A number of rows, or a share of those that the table had.", None)
    update: Amount | None = key("updated.max", "The same for updates.", None)
    delete: Amount | None = key("deleted.max", "The same for deletes.", None)

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("set 'inserted.max', 'updated.max' or 'deleted.max'")
        return self


class StepCheck(Model):
    """One condition on a step."""

    unique: Columns | None = key(None, "No two rows have this key. One with a null part is not checked.", None)
    not_null: Columns | None = key(None, "None of these columns has a null.", None)
    accepted: dict[str, Values] | None = key(None, "By column, the values that it may have, besides null.", None)
    references: dict[str, Name] | None = key(None, "By column, the `step.column` that has each of its values.", None)
    every_row: Name | None = key(None, "A SQL condition that is true, and not null, for every row.", None)
    rows: RowCount | None = key(None, "The number of rows.", None)
    fresh: Fresh | None = key(None, "The age of the newest row.", None)
    usual: Usual | None = key(None, "A number lies where earlier runs lead one to expect it.", None)
    matches: Matches | None = key(None, "Another step has the same rows.", None)
    changes: Changes | None = key(None, "How much of the output's table the run changes.", None)
    id: Name | None = key(None, "In place of the id's start, `<step>.<form>`.", None, max_length=120)
    description: Text = key(None, "For people. It appears in results and alerts.", "")
    blocking: bool = key(None, "On failure, publish no output and exit with status 3.", True)
    quarantine: bool = key(None, "Move the failing rows to `<step>_errored`, and do not block.", False)

    @classmethod
    def gather(cls, data: Tree) -> Tree:
        return super().gather(data | ({"usual": {}} if "usual" in data and data["usual"] is None else {}))

    @property
    def form(self) -> str:
        return next(form for form in FORMS if getattr(self, form) is not None)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if len(forms := self.written(*FORMS)) != 1:
            both = f"'{forms[0]}' and '{forms[1]}' are two checks; start each with '- '" if forms else ""
            raise ValueError(both or f"expected one of: {', '.join(FORMS)}")
        if self.accepted == {} or self.references == {}:
            raise ValueError(f"'{self.form}' names no column")
        if self.quarantine is True:
            self.forbid("with 'quarantine', which never blocks", "blocking")
            if self.form not in OF_ONE_ROW:
                raise ValueError(f"only {', '.join(OF_ONE_ROW)} can quarantine rows")
        for column, target in (self.references or {}).items():
            if "." not in target.strip(".") and not is_deferred(target):
                raise ValueError(f"references.{column}: expected a step and its column, as in customers.id")
        return self
