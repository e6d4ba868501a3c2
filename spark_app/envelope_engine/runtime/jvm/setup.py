"""What a store needs of a Spark session from its start."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

from pyspark import SparkContext

from envelope_engine.runtime.jvm.bridge import Jvm


class SparkSetup:
    """A store names its subclass as the `spark_setup` of its `Connector`."""

    def build(self, builder: Any, context: SparkContext) -> None:
        """Adds to the Java builder of a new session. It is not called for a caller's own session."""

    def attach(self, jvm: Jvm, connectors: Collection[str], until_closed: ExitStack) -> None:
        """Called once the session has the jars of all the pipeline's `connectors`."""
