"""A streaming pipeline runs its graph many times: for the steps that no stream feeds, and for each micro-batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from envelope_engine.inputs.base import StreamInput


@dataclass(frozen=True)
class Pass:
    # The rows of the steps that no stream feeds. A pass with no messages adds to both.
    tables: dict[str, DataFrame] = field(default_factory=dict)
    # Those steps, each with the name that it was written under.
    done: dict[str, str] = field(default_factory=dict)
    # By step, each stream's input and its messages.
    messages: Mapping[str, tuple[StreamInput[Any], DataFrame]] = field(default_factory=dict)
    # The streams that have none.
    idle: Collection[str] = ()
    # Raises unless this driver still has the right to publish.
    confirm: Callable[[], None] = lambda: None
