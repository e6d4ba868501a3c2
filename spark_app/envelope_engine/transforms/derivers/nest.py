"""The `nest` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_column, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import NestOptions


class NestDeriver(Deriver[NestOptions]):
    def derive(self, context: Context) -> DataFrame:
        options = self.options
        parents, children = context.rows_of(options.parents), context.rows_of(options.children)
        refuse_clashes([*parents.columns, options.field], "set nested.field.name to another name")
        keys = {f"\ue000key{index}": name for index, name in enumerate(options.key_fields)}
        nested, is_parent = "\ue000nested", "\ue000parent"
        grouped = children.groupBy(*(find_column(children, name).alias(key) for key, name in keys.items())).agg(
            F.collect_list(F.struct(*map(column, children.columns))).alias(nested)
        )
        matches = [find_column(parents, name).eqNullSafe(column(key)) for key, name in keys.items()]
        joined = parents.withColumn(is_parent, F.lit(True)).join(grouped, matches, "full")
        orphans = F.concat(
            F.lit(f"'{options.children}' has rows with the key "),
            F.struct(*map(column, keys)).cast("string"),
            F.lit(f", which '{options.parents}' lacks; filter them out in an earlier step"),
        )
        checked = joined.where(F.coalesce(column(is_parent), raise_in_step(context.step, orphans).cast("boolean")))
        return checked.select(*map(column, parents.columns), F.coalesce(column(nested), F.array()).alias(options.field))
