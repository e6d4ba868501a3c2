"""A streaming pipeline runs its graph many times: for the steps that no stream feeds, and for each micro-batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from envelope_engine.context import Context, Translated


@dataclass(frozen=True)
class Pass:
    # The rows of the steps that no stream feeds. A pass with no messages adds to both.
    tables: dict[str, DataFrame] = field(default_factory=dict)
    # Those steps, each with the name that it was written under.
    done: dict[str, str] = field(default_factory=dict)
    # By step, what gives the rows of each stream's messages.
    messages: Mapping[str, Callable[[Context], DataFrame | Translated]] = field(default_factory=dict)
    # The streams that have none.
    idle: Collection[str] = ()
    # Raises unless this driver still has the right to publish.
    confirm: Callable[[], None] = lambda: None
