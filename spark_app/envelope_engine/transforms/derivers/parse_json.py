"""The `parse-json` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.spec.options.derivers import ParseJsonOptions
from envelope_engine.transforms.translators.json_fit import misreading

MESSAGE = "\ue000message"


class ParseJSONDeriver(Deriver[ParseJsonOptions]):
    def derive(self, context: Context) -> DataFrame:
        options, rows = self.options, context.rows_of(self.options.step)
        field, schema = find_field(rows, options.field), struct_of(options.declared_schema, context)
        others = [name for name in rows.columns if name != field.name]
        lenient = any(name.lower() == "mode" for name in options.spark_options)
        spark_options = options.spark_options | ({} if lenient else {"mode": "FAILFAST"})
        struct = options.struct_field or "\ue000parsed"
        refuse_clashes([*others, *([struct] if options.as_struct else schema.names)], "use as-struct with a new name")
        message = column(field.name)
        parsed = rows.select(
            *map(column, others), message.alias(MESSAGE), F.from_json(message, schema, spark_options).alias(struct)
        )
        if not (lenient or context.run.is_from_old_tool):
            cause = misreading(column(MESSAGE), column(struct), schema, spark_options)
            refusal = raise_in_step(context.step, F.concat(F.lit(f"in the column '{field.name}', "), cause))
            parsed = parsed.withColumn(struct, F.when(cause.isNull(), column(struct)).otherwise(refusal))
        parsed = parsed.drop(MESSAGE)
        if options.as_struct:
            return parsed
        return parsed.select(*map(column, others), *(column(struct)[name].alias(name) for name in schema.names))
