"""Setting aside the rows that fail a step's own checks."""

from pyspark.sql import DataFrame

from envelope_engine.quality.metrics.planning import function_of
from envelope_engine.quality.metrics.scan import MetricSettings, Scan
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, refuse_clashes
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.model.long_checks import id_of, long_forms
from envelope_engine.spec.model.metrics import MetricConfig
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.transforms.translators.applying import REASON


def quarantined(context: Context, step: DataStep, rows: DataFrame) -> DataFrame | Translated:
    forms = [(check, form) for check in step.checks if check.quarantine for form in long_forms(context.step, check)]
    if not forms:
        return rows
    scan, broken = Scan(context, rows, MetricSettings()), []
    for check, form in forms:
        config = MetricConfig.read({"file": context.step, "params": form.params} | form.config)
        fails = function_of(form.metric)(scan, config).fails
        assert fails is not None
        broken.append(F.when(fails, id_of(context.step, check, form)))
    refuse_clashes([*rows.columns, REASON], "rename it in an earlier step")
    columns = [column(each) for each in rows.columns]
    judged = rows.withColumn(REASON, F.concat_ws(", ", *broken))
    reason = F.concat(F.lit("failed the check "), column(REASON)).alias(REASON)
    return Translated(judged, column(REASON) != "", columns, [*columns, reason])
