"""The four types of step."""

from typing import Annotated, Any, Literal, Self

from pydantic import PlainValidator, ValidationInfo, model_validator

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.limits import MAX_ITERATIONS
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.step_checks import StepCheck
from envelope_engine.spec.options import stores
from envelope_engine.spec.options.base import Count, Model, Name, Named, Names, Text, key
from envelope_engine.spec.options.derivers import DeriverOptions
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.outputs import OutputOptions, Partitioning, TableOutputOptions
from envelope_engine.spec.options.planners import Ability, Partitioner, PlannerOptions
from envelope_engine.spec.options.registry import BUILT_IN
from envelope_engine.spec.options.reloading import RepetitionOptions
from envelope_engine.spec.options.tasks import TaskOptions

stores.register_all()
# What ends the names of a step's other tables: rows set aside, its output as it will be, and the changes to that.
SUFFIXES = ERRORED, RESULT, CHANGES = "_errored", "_result", "_changes"

StorageLevel = Literal[
    "DISK_ONLY",
    "DISK_ONLY_2",
    "MEMORY_ONLY",
    "MEMORY_ONLY_2",
    "MEMORY_ONLY_SER",
    "MEMORY_ONLY_SER_2",
    "MEMORY_AND_DISK",
    "MEMORY_AND_DISK_2",
    "MEMORY_AND_DISK_SER",
    "MEMORY_AND_DISK_SER_2",
    "OFF_HEAP",
]


def split_view(view: str) -> tuple[str, str]:
    """What may be a step's name, and the suffix."""
    suffix = next(filter(view.endswith, SUFFIXES)) if view.endswith(SUFFIXES) else ""
    return view.removesuffix(suffix), suffix


class Step(Model):
    type: str = key(None, "data, loop, decision or task.", "data")
    dependencies: list[Name] = key(None, "The steps that run before this one.", [])

    @property
    def writes(self) -> bool:
        return False

    @property
    def needs_published_data(self) -> bool:
        """Whether it looks outside the run, and so waits until the outputs before it are published."""
        return False

    @property
    def has_errored(self) -> bool:
        return False

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Of the tables that it offers besides its own."""
        return ()

    def steps_named(self) -> dict[str, str]:
        """The other steps whose rows this one reads by name, by key."""
        return {}


class DataStep(Step):
    """Rows from an input or a deriver, as a table under the step's name."""

    input: InputOptions | None = key(None, "Where the rows come from.", None)
    deriver: DeriverOptions | None = key(None, "How the rows are made from earlier steps.", None)
    sql: Name | None = key(None, "In place of a deriver, a query. The steps that it reads are dependencies.", None)
    sql_file: Name | None = key("sql.file", "A file with that query, from the manifest's folder.", None)
    checks: list[StepCheck] = key(None, "What must hold for the rows.", [])
    planner: PlannerOptions | None = key(None, "How the rows change the output.", None)
    partitioner: Partitioner | None = key(None, "How the planned rows are spread.", None)
    output: OutputOptions | None = key(None, "Where the rows go.", None)
    repetitions: Named[RepetitionOptions] = key(None, "In a stream, when to load this step again. By any names.", {})
    cache: bool | None = key("cache.enabled", "Keep the rows once computed. Unset, the engine decides.", None)
    storage_level: StorageLevel = key("cache.storage.level", "Where Spark keeps cached rows.", "MEMORY_AND_DISK")
    small: bool = key("hint.small", "Broadcast these rows in joins.", False)
    print_schema: bool = key("print.schema.enabled", "Print the columns and their types.", False)
    print_data: bool = key("print.data.enabled", "Print the rows.", False)
    print_limit: Count | None = key("print.data.limit", "The most rows to print.", None)
    partitions: Count | None = key("repartition.partitions", "Shuffle the rows into this many partitions.", None)
    partition_columns: Names | None = key("repartition.columns", "Shuffle the rows by these columns.", None)
    coalesce: Count | None = key("coalesce.partitions", "Merge the partitions into this many.", None)

    @property
    def writes(self) -> bool:
        return self.output is not None

    @property
    def needs_published_data(self) -> bool:
        return self.deriver is None or self.deriver.reads_outside

    @property
    def has_errored(self) -> bool:
        source = self.input or self.deriver
        return (source is not None and source.has_errored) or any(check.quarantine is True for check in self.checks)

    @property
    def suffixes(self) -> tuple[str, ...]:
        is_readable = self.output is not None and (self.output.is_opaque or Ability.READ in self.output.abilities)
        return (ERRORED,) * self.has_errored + (RESULT, CHANGES) * is_readable

    def steps_named(self) -> dict[str, str]:
        return {f"deriver.{at}": name for at, name in self.deriver.steps_named().items()} if self.deriver else {}

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not (self.input or self.deriver):
            raise ValueError("set one of 'input', 'sql' and 'deriver'")
        self.exactly_one("input", "deriver")
        if any(check.quarantine is True for check in self.checks) and (self.input or self.deriver).has_errored:  # type: ignore[union-attr]
            raise ValueError("it sets rows aside already, so a check that quarantines must stand on a later step")
        if self.coalesce:
            self.forbid("with 'coalesce.partitions'", "partitions", "partition_columns")
        if self.output and not self.planner:
            raise ValueError(f"an output needs a planner; set planner.type to one of: {_planners_for(self.output)}")
        if self.planner and not self.output:
            raise ValueError("a planner needs an output")
        if self.planner and self.output and not self.output.is_opaque:
            self._check_output(self.planner, self.output)
        if self.partitioner and not self.planner:
            raise ValueError("a partitioner needs a planner")
        return self

    @staticmethod
    def _check_output(planner: PlannerOptions, output: OutputOptions) -> None:
        if unmet := planner.unmet_by(output.mutations, output.abilities):
            cure = " without 'partition.by'" * (unmet == [Ability.SLICE] and output.folder_holds == "files")
            raise ValueError(
                f"the {planner.type} planner does not suit the {output.type} output, "
                f"which cannot {' or '.join(unmet)}{cure}"
            )
        if planner.reads_existing and not isinstance(output, TableOutputOptions):
            raise ValueError(f"its planner reads existing rows, which the {output.type} output cannot give")
        if getattr(planner, "where", None) and isinstance(output, Partitioning):
            output.forbid("with the planner's 'where', which says what is replaced", "overwrites")


def _planners_for(output: OutputOptions) -> str:
    is_table = output.is_opaque or isinstance(output, TableOutputOptions)
    planners = ((name, entry.options) for name, entry in BUILT_IN["planner"].items())
    return ", ".join(
        name
        for name, options in planners
        if issubclass(options, PlannerOptions)
        and options.emits <= output.mutations
        and (is_table or not options.reads_existing)
    )


class LoopStep(Step):
    """Repeats the steps that depend on it directly, once for each value."""

    mode: Literal["serial", "parallel"] = key(None, "Whether an iteration waits for the one before it.")
    source: Literal["range", "list", "step"] = key(None, "Where the values come from.")
    parameter: Name | None = key(None, "The name that stands for the value, as `${name}`.", None)
    start: int | None = key("range.start", "The first number of the range.", None)
    end: int | None = key("range.end", "The last number of the range.", None)
    values: list[Text] | None = key("list", "The values of the list.", None)
    step: Name | None = key(None, "The step whose rows are the values. Each column is a parameter.", None)
    suffix: Name | None = key(None, "The column that ends the repeated steps' names. Unset, the first.", None)

    def steps_named(self) -> dict[str, str]:
        return {"step": self.step} if self.step else {}

    @model_validator(mode="after")
    def _source_is_complete(self) -> Self:
        why = f"with source {self.source}"
        if self.source == "range":
            self.require(why, "start", "end", "parameter")
            self.forbid(why, "values", "step", "suffix")
        elif self.source == "list":
            self.require(why, "values", "parameter")
            self.forbid(why, "start", "end", "step", "suffix")
        elif self.source == "step":
            self.require(why, "step")
            self.forbid(why, "start", "end", "values")
        if isinstance(self.start, int) and isinstance(self.end, int) and self.end < self.start:
            raise ValueError(f"'range.end' ({self.end}) is before 'range.start' ({self.start})")
        if self.known_iterations() > MAX_ITERATIONS:
            raise ValueError(f"{self.known_iterations():,} iterations are more than the limit of {MAX_ITERATIONS:,}")
        return self

    def known_iterations(self) -> int:
        """How often it repeats, or 1 where only the run can tell."""
        if isinstance(self.start, int) and isinstance(self.end, int):
            return self.end - self.start + 1
        return len(self.values) if isinstance(self.values, list) else 1


class DecisionStep(Step):
    """Keeps some of the steps that depend on it, and skips the others with all that follows them."""

    if_true: list[Name] = key("if-true-steps", "The direct dependents to keep when true. The rest run when false.")
    method: Literal["literal", "step_by_key", "step_by_value"] = key(None, "Where the result comes from.")
    result: bool | None = key(None, "literal: the result.", None)
    step: Name | None = key(None, "The step that holds one boolean, or keys and booleans.", None)
    lookup_key: Text | None = key("key", "step_by_key: the key of the row that holds the result.", None)

    def steps_named(self) -> dict[str, str]:
        return {"step": self.step} if self.step else {}

    @model_validator(mode="after")
    def _method_is_complete(self) -> Self:
        keys = {"literal": {"result"}, "step_by_key": {"step", "lookup_key"}, "step_by_value": {"step"}}
        if needed := keys.get(self.method):
            self.require(f"with method {self.method}", *sorted(needed))
            self.forbid(f"with method {self.method}", *sorted({"result", "step", "lookup_key"} - needed))
        return self


class TaskStep(Step):
    """Does something other than make rows. The task's keys stand beside `type`."""

    task: TaskOptions = key(None, "The task.")

    @property
    def needs_published_data(self) -> bool:
        return True

    @classmethod
    def gather(cls, data: Tree) -> Tree:
        own = {name: value for name, value in data.items() if name in Step.model_fields}
        return super().gather(own | {"task": {name: value for name, value in data.items() if name not in own}})


STEP_TYPES: dict[str, type[Step]] = {"data": DataStep, "loop": LoopStep, "decision": DecisionStep, "task": TaskStep}


def step_type(data: Tree) -> str:
    return str(data.get("type") or "data").lower()


def read_step(data: Any, info: ValidationInfo) -> Step:
    name = step_type(data) if isinstance(data, dict) else "data"
    if name not in STEP_TYPES:
        raise ValueError(f"unknown step type '{data['type']}'{suggest(name, STEP_TYPES)}")
    return STEP_TYPES[name].model_validate(data, context=info.context)


AnyStep = Annotated[Step, PlainValidator(read_step, json_schema_input_type=Any)]
