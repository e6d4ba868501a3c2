"""The `dq` deriver."""

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, refuse_clashes
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.sdk.rules import RowRule
from envelope_engine.spec.options.derivers import DqOptions
from envelope_engine.transforms.translators.applying import REASON


class DataQualityDeriver(Deriver[DqOptions]):
    def derive(self, context: Context) -> DataFrame | Translated:
        options, rows = self.options, context.rows_of(self.options.step)
        rules = {name: rule.create() for name, rule in options.rules.items()}
        if options.scope == "dataset":
            results = _by_name({name: rule.holds(context, rows) for name, rule in rules.items()})
            return rows.agg(results.alias("results")).select(F.explode("results").alias("name", "result"))
        for name, rule in rules.items():
            if not isinstance(rule, RowRule):
                raise RunError(f"the rule '{name}' judges a whole data set, so it needs scope = dataset")
        refuse_clashes([*rows.columns, options.results_field], "set resultsfield to another name")
        passes = {name: rule.passes(context, rows) for name, rule in rules.items()}
        judged = rows.withColumn(options.results_field, _by_name(passes))
        strict = [name for name, rule in options.rules.items() if rule.quarantine]
        if not strict:
            return judged
        refuse_clashes([*judged.columns, REASON], "rename it in an earlier step")
        broken = [F.when(~column(options.results_field)[name], name) for name in strict]
        reason = F.concat(F.lit("failed the rule "), F.concat_ws(", ", *broken)).alias(REASON)
        columns = [column(name) for name in judged.columns]
        return Translated(judged, F.coalesce(*broken).isNotNull(), columns, [*columns, reason])


def _by_name(results: dict[str, Column]) -> Column:
    return F.create_map(*(part for name, result in results.items() for part in (F.lit(name), result.eqNullSafe(True))))
