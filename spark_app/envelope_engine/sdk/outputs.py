"""What an output implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, TypeVar

from envelope_engine.core.errors import RunError
from envelope_engine.core.report import RowChanges
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import Component

OptionsT = TypeVar("OptionsT", bound=OutputOptions)
Plan = Callable[[Context], Sequence[Change]]


# What a publish may replace of the rows that are there.
Replaces = Literal["nothing", "keys", "slice", "partitions", "all"]


def replaced_by(changes: Sequence[Change], only_touched: bool = False) -> Replaces:
    mutations = {change.mutation for change in changes}
    if any(change.where for change in changes):
        return "slice"
    if Mutation.OVERWRITE in mutations:
        return "partitions" if only_touched else "all"
    return "nothing" if mutations <= {Mutation.INSERT} else "keys"


class JointCommit(ABC):
    """The one transaction for all that a run publishes in a database under one login."""

    def __init__(self, database: str) -> None:
        self.database = database
        self.is_open = False

    @abstractmethod
    def begin(self) -> AbstractContextManager[object]:
        """It commits at its end, unless there was an error."""

    def check(self) -> None:  # noqa: B027
        """Raise now what the commit would."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Within another, it is a part of that."""
        if self.is_open:
            yield
            return
        with self.begin():
            self.is_open = True
            try:
                yield
            finally:
                self.is_open = False


class Staged(ABC):
    """Changes that are computed and stored, but that no reader sees yet."""

    # For people: where the rows go, and how many there are.
    location: str
    rows: int | None = None
    replaces: Replaces = "nothing"
    counts: RowChanges | None = None
    # False for an output such as the log, where publishing twice does no harm.
    is_lasting = True
    joint: JointCommit | None = None
    # Whether it stores the `receipt` that a batch run gives it, and so can answer `earlier` and `receipts`.
    keeps_receipts = False
    receipt: Receipt | None = None
    # Set by `publish` if it found that an earlier attempt had published.
    is_repeat = False

    def number(self, context: Context) -> int:
        """With the writer, it identifies this publish. A store skips one whose number it has reached."""
        return self.receipt.replacements if self.receipt else context.attempt.batch

    def earlier(self) -> Receipt | None:
        """The receipt that an earlier attempt left for this step."""
        return None

    def receipts(self) -> list[Receipt]:
        """The receipts of all runs that the store remembers."""
        return []

    def has_stored_rows(self) -> bool:
        """Asked only if it would replace them all, or all of a slice, with none."""
        return True

    def verify(self) -> None:  # noqa: B027
        """Raise what `publish` would, as far as that can be known before any output is published."""

    def reserve(self) -> None:  # noqa: B027
        """Take its locks, at the start of its joint commit."""

    @abstractmethod
    def publish(self) -> None:
        """Make the changes visible. An earlier attempt at the same run and step may have done so already."""

    @abstractmethod
    def close(self) -> None:
        """Drop whatever is left, published or not."""


class Output(Component[OptionsT], ABC):
    """Stages a step's changes. What it gives back publishes them later."""

    def repair(self, context: Context) -> None:
        """Finish or undo what a killed run left. Called before any input is read."""

    def version(self, context: Context) -> object:
        """Something that differs whenever what the output holds does."""

    @abstractmethod
    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        """Do all that can fail because of the data, and change nothing that readers see."""

    def stage_plan(self, context: Context, plan: Plan) -> Staged:
        return self.stage(context, plan(context))


def refuse_lost_update(context: Context, options: OutputOptions, version: Callable[[], object]) -> None:
    """Before an overwrite, while no other run can write."""
    for address in options.addresses():
        if address in context.versions.of_outputs and context.versions.of_outputs[address] != version():
            raise RunError(
                "another writer changed its output after this run had read it, and an overwrite would lose that; "
                "nothing was published, so run it again"
            )
