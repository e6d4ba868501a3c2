"""What a store declares of itself as a whole, beside the options of its input and its output."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Connector:
    """Only a store that needs one of these declares it."""

    # Its `SparkSetup`, as text, so that validating never imports pyspark.
    spark_setup: str | None = None
    # The other connectors that it may need at any time.
    also_needs: frozenset[str] = frozenset()
    # A pipeline may use it in SQL alone. That shows in these words in `spark.conf`,
    words_in_conf: tuple[str, ...] = ()
    # or in this file in SPARK_CONF_DIR or HADOOP_CONF_DIR,
    conf_file: str | None = None
    # unless this attribute of `application` is false.
    switch: str | None = None
    # A path within each of its tables' folders, with what to call such a table. No other store may write there.
    table_marks: Mapping[str, str] = field(default_factory=dict)


# By the name that options give in `connectors()`, which is also that of its jars.
CONNECTORS: dict[str, Connector] = {}
