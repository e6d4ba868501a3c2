"""The `parse-json` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.columns import column, find_field, refuse_clashes
from envelope_engine.context import Context
from envelope_engine.derivers.base import Deriver
from envelope_engine.expressions import F
from envelope_engine.schemas.base import struct_of
from envelope_engine.spec.options.derivers import ParseJsonOptions


class ParseJSONDeriver(Deriver[ParseJsonOptions]):
    def derive(self, context: Context) -> DataFrame:
        options, rows = self.options, context.rows_of(self.options.step)
        field, schema = find_field(rows, options.field), struct_of(options.declared_schema, context)
        others = [name for name in rows.columns if name != field.name]
        lenient = any(name.lower() == "mode" for name in options.spark_options)
        spark_options = options.spark_options | ({} if lenient else {"mode": "FAILFAST"})
        struct = options.struct_field or "\ue000parsed"
        refuse_clashes([*others, *([struct] if options.as_struct else schema.names)], "use as-struct with a new name")
        parsed = rows.select(*map(column, others), F.from_json(column(field.name), schema, spark_options).alias(struct))
        if options.as_struct:
            return parsed
        return parsed.select(*map(column, others), *(column(struct)[name].alias(name) for name in schema.names))
