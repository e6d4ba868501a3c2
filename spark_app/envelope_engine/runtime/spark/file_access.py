"""Reading and writing files on Spark."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.file_access import FileAccess, FileOptions, FileSet
from envelope_engine.runtime.jvm.pushdown import without_float_pushdown
from envelope_engine.runtime.spark import plans

PARTITIONS, MAX_PARTITIONS, FILE_BYTES_A_PARTITION = "spark.sql.shuffle.partitions", 2000, 64 << 20
FILE = "\ue000file"


class SparkFileAccess(FileAccess):
    def __init__(self, scratch: Path, spark: SparkSession, is_local: bool, sizes_partitions: bool) -> None:
        """With `sizes_partitions`, large inputs raise the number of shuffle partitions."""
        super().__init__(scratch)
        self.spark, self.is_local, self._sizes_partitions = spark, is_local, sizes_partitions

    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        reader = self.spark.read.format(file_format).options(**options)
        paths = [re.sub(r"([\\*?\[\]{}])", r"\\\1", str(path)) for path in files.paths]
        if files.base:
            reader = reader.option("basePath", str(files.base))
        # Spark would read the folder `month=01` as the number 1.
        padded = [name for name, values in files.partitions.items() if any(re.match(r"0\d", v) for v in values)]
        if padded:
            found = (reader.schema(schema) if schema else reader).load(paths).schema
            declared = schema.names if schema else []
            as_text = [StructField(name, StringType()) for name in padded if name not in declared]
            schema = StructType(
                [field for field in found if field.name not in padded or field.name in declared] + as_text
            )
        rows = (reader.schema(schema) if schema else reader).load(paths)
        self._make_room_for(plans.file_bytes(rows))
        return without_float_pushdown(rows) if file_format in ("parquet", "orc") else rows

    def _make_room_for(self, size: int) -> None:
        """Spark joins partitions that turn out small, and never splits those of an aggregate or a sort."""
        wanted = min(MAX_PARTITIONS, size // FILE_BYTES_A_PARTITION)
        if self._sizes_partitions and wanted > int(self.spark.conf.get(PARTITIONS) or 0):
            self.spark.conf.set(PARTITIONS, wanted)

    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        folder.check_writable()
        counted = Observation()
        writer = rows.observe(counted, F.count(F.lit(1)).alias("rows")).write.format(file_format).options(**options)
        writer.partitionBy(*partition_by).save(str(folder))
        return int(counted.get.get("rows", 0))

    def read_parquet(
        self, files: Sequence[Location], schema: StructType, partition_by: Sequence[str] = ()
    ) -> DataFrame:
        return self.read("parquet", FileSet(list(files)), schema, {})

    def write_parquet(
        self, rows: DataFrame, folder: Location, files: int | None = None, partition_by: Sequence[str] = ()
    ) -> None:
        folder.check_writable()
        (rows.coalesce(files) if files else rows).write.parquet(str(folder))

    def holding_rows(
        self,
        files: Sequence[Location],
        schema: StructType,
        narrow: Callable[[DataFrame], DataFrame],
        partition_by: Sequence[str] = (),
    ) -> list[Location]:
        if not files:
            return []
        rows = self.read_parquet(files, schema)
        named = narrow(rows.withColumn(FILE, rows.metadataColumn("_metadata")["file_name"]))
        names = {unquote(name) for [name] in named.select(FILE).distinct().collect()}
        return [file for file in files if file.name in names]

    @property
    def overwrites_dynamically(self) -> bool:
        return str(self.spark.conf.get("spark.sql.sources.partitionOverwriteMode")).lower() == "dynamic"
