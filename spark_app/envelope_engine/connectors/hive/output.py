"""The `hive` output. Spark's own insert deletes before it writes, so the files are published as a folder's are."""

import hashlib
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.connectors.hive.metastore import HiveTable
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.folders import ownership
from envelope_engine.sdk.folders.folder import Folder
from envelope_engine.sdk.folders.staged_files import StagedFiles
from envelope_engine.sdk.outputs import Output, Staged
from envelope_engine.sdk.partitions import check_partitioning, replaces_touched
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.schema_cast import by_name_or_position, fit
from envelope_engine.spec.options.stores.hive import HiveOutputOptions

STAGING = "envelope_stage_"
FILE_PROVIDERS = ("hive", "parquet", "orc", "csv", "json", "avro", "text")


class HiveOutput(Output[HiveOutputOptions]):
    def version(self, context: Context) -> object:
        location = HiveTable(context, self.options.table).location
        return Folder(context.storage.locate(location)).files() if location else []

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        table, rows = HiveTable(context, self.options.table), reduce(DataFrame.union, (c.rows for c in changes))
        if table.exists:
            self._check_writable(table)
            schema = context.spark.table(table.name).schema
            rows = completed(fit(context, self._named(rows, schema), schema), schema)
            partition_by = table.partition_columns
        else:
            rows = fit(context, rows, None)
            partition_by = find_names(rows, self.options.partition_by)
        folder = Folder(context.storage.locate(table.location or self.options.location or table.default_location))
        folder.repair()
        touched = replaces_touched(context, self.options, by_default=True)
        staged = StagedTable(context, self.options, folder, changes, touched and bool(partition_by))
        staged.describe(f"the table {self.options.table}", partition_by)
        staged.prepare(table, rows, partition_by)
        return staged

    def _check_writable(self, table: HiveTable) -> None:
        details = table.details
        is_files = table.location and str(details.provider().get()).lower() in FILE_PROVIDERS
        notes = details.properties()
        is_special = notes.contains("storage_handler") or "true" in str(notes.get("transactional")).lower()
        if not is_files or is_special or details.bucketSpec().isDefined():
            raise RunError(
                f"{self.options.table} is not a plain folder of files: it is a view, bucketed, transactional, "
                "or in another format or place; for Delta and Iceberg use their own outputs"
            )
        if self.options.partition_by:
            check_partitioning(self.options, table.partition_columns)
        if table.partition_columns and table.has_partition_elsewhere():
            raise RunError(f"{self.options.table} has a partition outside its folder, so it cannot be changed safely")

    def _named(self, rows: DataFrame, schema: StructType) -> DataFrame:
        if self.options.align_columns:
            return rows.select(*(column(name) for name in rows.columns if name.lower() in map(str.lower, schema.names)))
        names = by_name_or_position(rows.columns, schema.names, "the table", "select those, or set align.columns")
        return rows.select(*map(column, names)).toDF(*schema.names)


class StagedTable(StagedFiles[HiveOutputOptions]):
    def prepare(self, table: HiveTable, rows: DataFrame, partition_by: Sequence[str]) -> None:
        self.table, self.partition_by, self.schema = table, partition_by, rows.schema
        self.own_files = ownership.ANY_DATA_FILE if table.exists else ownership.data_files("parquet")
        with self.writing() as written:
            if table.exists:
                self.rows = self._through_twin(rows, str(written))
            else:
                self.rows = self.context.session.files.write(
                    rows, "parquet", written, self.options.writer_options, partition_by
                )

    def has_stored_rows(self) -> bool:
        return self.table.exists and not self.context.spark.table(self.table.name).isEmpty()

    def earlier(self) -> Receipt | None:
        """A killed attempt may have published the files, and not yet told the metastore."""
        if (receipt := super().earlier()) and self.table.exists:
            self._synchronise()
        return receipt

    def _through_twin(self, rows: DataFrame, folder: str) -> int:
        """A table like it, in the staging folder, writes the files in whatever format the table has."""
        spark, session = self.context.spark, self.context.session
        database = quoted(self.table.details.database())
        prefix = f"{STAGING}{hashlib.sha256(self.table.name.lower().encode()).hexdigest()[:8]}_"
        for name in [each.tableName for each in spark.sql(f"SHOW TABLES IN {database} LIKE '{prefix}*'").collect()]:
            if not (self.transaction.folder.work / f"{name.removeprefix(prefix)}.lock").exists():
                spark.sql(f"DROP TABLE IF EXISTS {database}.{name}")
        twin = f"{database}.{prefix}{self.transaction.key}"
        spark.sql(f"DROP TABLE IF EXISTS {twin}")
        spark.sql(f"CREATE TABLE {twin} LIKE {self.table.name} {self._location(folder)}")
        try:
            counted, count = session.pinning.count_in_passing(rows, F.lit(True))
            counted.write.options(**self.options.writer_options).insertInto(twin)
            return count()
        finally:
            spark.sql(f"DROP TABLE {twin}")

    def _location(self, folder: str) -> str:
        """Quoted by Spark, since Delta's parser, when a pipeline has it, takes no parameter here."""
        spark_sql = self.context.session.jvm.java_class("org.apache.spark.sql")
        literal = spark_sql.catalyst.expressions.Literal.create(folder, spark_sql.types.DataTypes.StringType)
        return f"LOCATION {literal.sql()}"

    def publish(self) -> None:
        spark, name = self.context.spark, self.table.name
        if not self.table.exists:
            partitions = f"PARTITIONED BY ({', '.join(map(quoted, self.partition_by))})" if self.partition_by else ""
            columns = self.schema.toNullable().toDDL()
            place = self._location(str(self.transaction.folder.path)) if self.options.location else ""
            spark.sql(f"CREATE TABLE IF NOT EXISTS {name} ({columns}) STORED AS PARQUET {partitions} {place}")
        super().publish()
        self._synchronise()

    def _synchronise(self) -> None:
        spark, name = self.context.spark, self.table.name
        if self.partition_by:
            spark.sql(f"REPAIR TABLE {name} SYNC PARTITIONS")
        spark.catalog.refreshTable(name)
