"""Reading MySQL. The server turns each value into a plain number, text or bytes, so that no driver, zone or calendar
can change it, and both runtimes make the same rows from those.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import pyarrow.csv
from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from envelope_engine.connectors.jdbc import spark_source
from envelope_engine.connectors.jdbc.mysql import types
from envelope_engine.connectors.jdbc.mysql.client import Client
from envelope_engine.connectors.jdbc.partitioning import partition_field
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, raise_in_step
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import LowerBound
from envelope_engine.sdk.schema_cast import TIMES
from envelope_engine.spec.options.stores.jdbc import JdbcInputOptions

# Stands for a date whose year, month or day is 0.
ZERO_DATE = -(1 << 62)
ROWS_A_TIME, BLOCK_BYTES = 2000, 16 << 20


class Selection:
    """These columns of `rows`, which is what follows FROM and may end in a WHERE."""

    def __init__(self, schema: T.StructType, rows: str, zero_dates_are_null: bool) -> None:
        self.schema, self.rows, self._zero_dates_are_null = schema, rows, zero_dates_are_null
        self.plain = T.StructType([T.StructField(f"c{n}", _plain_type(f.dataType)) for n, f in enumerate(schema)])
        self.values = [_plain_value(quoted(field.name), field.dataType) for field in schema]

    def lines(self, client: Client) -> Iterator[list[bytes]]:
        """The rows as CSV. Python's client is slow to unpack separate values."""
        parts = ", ',', ".join(map(_csv_value, self.values, self.plain))
        for lines in client.first_values(f"SELECT CAST(CONCAT({parts}) AS BINARY) FROM {self.rows}", ROWS_A_TIME):
            if None in lines:
                raise RunError("MySQL: a row is longer than the server's max_allowed_packet")
            yield lines

    def parsed(self, context: Context, lines: Iterable[list[bytes]]) -> DataFrame:
        return self.finished(context, context.session.transfer.from_batches(self.plain, self._batches(lines)))

    def _batches(self, lines: Iterable[list[bytes]]) -> Iterator[Any]:
        text = io.BytesIO()
        for some in lines:
            text.write(b"\n".join([*some, b""]))
            if text.tell() > BLOCK_BYTES:
                yield from self._parse(text)
                text = io.BytesIO()
        yield from self._parse(text) if text.tell() else ()

    def _parse(self, text: io.BytesIO) -> Any:
        reading = pyarrow.csv.ReadOptions(column_names=self.plain.names, block_size=text.tell() + 1)
        parsing = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
        converting = pyarrow.csv.ConvertOptions(
            column_types={field.name: to_arrow_type(field.dataType) for field in self.plain},
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        try:
            return pyarrow.csv.read_csv(pyarrow.py_buffer(text.getbuffer()), reading, parsing, converting).to_batches()
        except pyarrow.ArrowInvalid as error:
            name = self.schema.names[int(str(error).partition("#")[2].partition(":")[0])]
            raise RunError(f"the column '{name}' holds a number of more than 38 digits; cast it in a query") from None

    def finished(self, context: Context, plain: DataFrame) -> DataFrame:
        return plain.select(
            *(self._value(context, column(f"c{n}"), f).alias(f.name) for n, f in enumerate(self.schema))
        )

    def _value(self, context: Context, plain: Column, field: T.StructField) -> Column:
        kind = field.dataType

        def refusal(what: str, cure: str) -> Column:
            return raise_in_step(context.step, F.lit(f"the column '{field.name}' holds {what}; {cure}")).cast(kind)

        if isinstance(kind, T.BooleanType):
            wrong = refusal("a number other than 0 and 1", "to read numbers, add tinyInt1isBit=false to the URL")
            return F.when(plain.isNull() | (plain == 0) | (plain == 1), plain == 1).otherwise(wrong)
        if not isinstance(kind, TIMES):
            return plain.cast(kind)
        zero = refusal("a zero date", "to read it as null, add zeroDateTimeBehavior=CONVERT_TO_NULL to the URL")
        time = F.date_from_unix_date(plain.cast("int")) if isinstance(kind, T.DateType) else F.timestamp_micros(plain)
        if isinstance(kind, T.TimestampNTZType):
            time = _without_zone(context, time)
        return F.when(plain == ZERO_DATE, F.lit(None).cast(kind) if self._zero_dates_are_null else zero).otherwise(time)


def _without_zone(context: Context, time: Column) -> Column:
    """What a clock in UTC shows, whatever the session's zone."""
    if context.session.runtime == "native":
        return time.cast("timestamp_ntz")
    return F.convert_timezone(None, F.lit("UTC"), time.cast("timestamp_ntz"))


def _plain_type(kind: T.DataType) -> T.DataType:
    if isinstance(kind, (T.BooleanType, T.IntegralType, *TIMES)):
        return T.LongType()
    return T.DoubleType() if isinstance(kind, T.FloatType) else kind


def _plain_value(name: str, kind: T.DataType) -> str:
    if isinstance(kind, TIMES):
        since = f"TIMESTAMPDIFF({'DAY' if isinstance(kind, T.DateType) else 'MICROSECOND'}, '1970-01-01', {name})"
        is_zero = f"YEAR({name}) = 0 OR {since} IS NULL"
        return f"IF({name} IS NULL, NULL, IF({is_zero}, {ZERO_DATE}, {since}))"
    if isinstance(kind, T.BooleanType | T.IntegralType):
        return f"CAST({name} AS SIGNED)"
    if isinstance(kind, T.DecimalType):
        return f"CAST({name} AS DECIMAL({65 if kind.precision == 38 else kind.precision}, {kind.scale}))"
    if isinstance(kind, T.FractionalType):
        return f"CAST({name} AS DOUBLE)"  # The text of a FLOAT has only six digits.
    return f"CAST({name} AS BINARY)" if isinstance(kind, T.BinaryType) else f"CONVERT({name} USING utf8mb4)"


def _csv_value(value: str, field: T.StructField) -> str:
    if isinstance(field.dataType, T.NumericType):
        return f"IFNULL(CAST({value} AS BINARY), '')"
    return f"""IF({value} IS NULL, '', CONCAT('"', REPLACE(CAST({value} AS BINARY), '"', '""'), '"'))"""


def read(context: Context, options: JdbcInputOptions, source: str, bound: LowerBound | None) -> DataFrame:
    """`source` is what follows FROM. One statement reads it all, unless it is unchanging."""
    with closing(Client(options, is_read_only=context.storage.is_read_only)) as client:
        fields = client.execute(f"SELECT * FROM {source} LIMIT 0")._result.fields
        kinds = (types.spark_type(types.declared_type(field), client.url.has_booleans) for field in fields)
        schema = T.StructType([T.StructField(field.name, kind) for field, kind in zip(fields, kinds, strict=True)])
        selection = Selection(schema, source + _condition(schema, bound), client.url.zero_dates_are_null)
        split_by = partition_field(schema, options.partition_column) if options.partition_column else None
        if context.session.runtime == "native":
            return selection.parsed(context, selection.lines(client))
        settings = _spark_settings(client, options)
        values = [f"{value} AS c{n}" for n, value in enumerate(selection.values)]
        if split_by and options.is_unchanging:
            values.append(f"{quoted(split_by.name)} AS part")
            settings |= _parts(client, selection.rows, split_by, options.partitions)
    context.session.load_connector("mysql")
    settings["dbtable"] = f"(SELECT {', '.join(values)} FROM {selection.rows}) p"
    return selection.finished(context, spark_source.load(context, settings))


def _condition(schema: T.StructType, bound: LowerBound | None) -> str:
    """It may leave some rows below the bound."""
    for field in schema:
        if bound and field.name.lower() == bound.column.lower() and field.dataType != T.StringType():
            least = bound.least if isinstance(field.dataType, T.NumericType) else f"'{str(bound.least)[:19]}'"
            least = f"DATE({least})" if isinstance(field.dataType, T.DateType) else least
            return f" WHERE {quoted(field.name)} >= {least} OR {quoted(field.name)} IS NULL"
    return ""


def _parts(client: Client, rows: str, field: T.StructField, count: int) -> dict[str, str]:
    """The bounds only balance the parts: the outer ones are open, and the first takes the nulls."""
    value = (
        "CAST(part AS SIGNED)"
        if isinstance(field.dataType, T.NumericType)
        else "IF(DATEDIFF(part, part) = 0, part, NULL)"
    )
    low, high = client.execute(
        f"SELECT min({value}), max({value}) FROM (SELECT {quoted(field.name)} AS part FROM {rows}) p"
    ).fetchone()
    bounds = {"lowerBound": str(low), "upperBound": str(high), "numPartitions": str(count)}
    return {} if low is None else {"partitionColumn": "part"} | bounds


def _spark_settings(client: Client, options: JdbcInputOptions) -> dict[str, str]:
    """For MariaDB's driver, which serves both. Spark quotes names rightly only for a URL that says mysql."""
    url, (user, password) = client.url, options.login
    host = f"[{url.host}]" if ":" in url.host else url.host
    settings = {
        "url": f"jdbc:mysql://{host}:{url.port}/?permitMysqlScheme",
        "driver": "org.mariadb.jdbc.Driver",
        "database": url.database,
        "user": user,
        "password": password,
        "sslMode": url.tls if url.tls != "preferred" else "trust" if client.uses_tls else "disable",
        "serverSslCert": url.authority_file,
        "allowPublicKeyRetrieval": "true",
        "allowLocalInfile": "false",
        "tinyInt1isBit": "false",
        "initSql": "SET time_zone = '+00:00', net_write_timeout = 86400",
        "fetchsize": "10000",
        # The server compares and sorts text by its collations, which mostly ignore case.
        **dict.fromkeys(("pushDownPredicate", "pushDownAggregate", "pushDownLimit"), "false"),
    }
    return {name: value for name, value in settings.items() if value is not None}
