"""What a user-defined SQL function implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.udfs import UdfOptions

OptionsT = TypeVar("OptionsT", bound=UdfOptions)


class Udf(Component[OptionsT], ABC):
    # In Spark's DDL.
    return_type = "string"
    # Set it to False if the same arguments may give another result.
    deterministic = True

    @abstractmethod
    def function(self) -> Callable[..., Any]:
        """The Python function to call for each row. It is pickled and sent to the executors."""
