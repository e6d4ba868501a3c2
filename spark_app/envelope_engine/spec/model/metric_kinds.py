"""Every metric that a pipeline can name: what it takes, where its code is, and how it may be run."""

from typing import NamedTuple

MANY = -1


class MetricKind(NamedTuple):
    # The module in `quality.metrics` that has a function of the metric's name, in lower case and with `_` for `-`.
    module: str
    columns: int
    # Attributes of `MetricParams`.
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    # Whether it reads the rows again, after the one scan that the step's metrics share.
    has_own_scan: bool = False


def _each(names: str, kind: MetricKind) -> dict[str, MetricKind]:
    return dict.fromkeys(names.split(), kind)


METRIC_KINDS = {
    "ROW_COUNT": MetricKind("rows", 0),
    **_each("NULL_VALUES EMPTY_VALUES COMPLETENESS DISTINCT_VALUES FRESHNESS", MetricKind("rows", 1)),
    "APPROXIMATE_DISTINCT_VALUES": MetricKind("rows", 1, optional=("accuracy",)),
    "DUPLICATE_VALUES": MetricKind("rows", MANY, optional=("skips_nulls",), has_own_scan=True),
    "REFERENTIAL_INTEGRITY": MetricKind("rows", MANY, ("reference_step",), ("reference_columns",)),
    **_each("CUSTOM_SQL FAILING_ROWS", MetricKind("rows", 0, ("expression",))),
    "UNACCEPTED_VALUES": MetricKind("rows", 1, ("domain",)),
    "MISMATCHED_ROWS": MetricKind("differences", MANY, ("reference_step",), ("compared", "tolerances")),
    "CHANGED_SHARE": MetricKind("differences", 0, ("reference_step", "change")),
    **_each("MIN_NUMBER MAX_NUMBER SUM_NUMBER AVG_NUMBER STD_NUMBER CASTED_NUMBER", MetricKind("numbers", 1)),
    **_each("SUM_DECIMAL_NUMBER AVG_DECIMAL_NUMBER STD_DECIMAL_NUMBER", MetricKind("numbers", 1)),
    **_each("MEDIAN_VALUE FIRST_QUANTILE THIRD_QUANTILE", MetricKind("numbers", 1, optional=("accuracy",))),
    **_each("GET_QUANTILE GET_PERCENTILE", MetricKind("numbers", 1, ("target",), ("accuracy",))),
    **_each("NUMBER_IN_DOMAIN NUMBER_OUT_DOMAIN", MetricKind("numbers", 1, ("domain",))),
    "NUMBER_VALUES": MetricKind("numbers", 1, ("compare_value",)),
    "FORMATTED_NUMBER": MetricKind("numbers", 1, optional=("precision", "scale")),
    **_each("CO-MOMENT COVARIANCE COVARIANCE_BESSEL", MetricKind("numbers", 2)),
    **_each("MIN_STRING MAX_STRING AVG_STRING", MetricKind("texts", 1)),
    **_each("STRING_IN_DOMAIN STRING_OUT_DOMAIN", MetricKind("texts", 1, ("domain",))),
    "STRING_VALUES": MetricKind("texts", 1, ("compare_value",)),
    "REGEX_VALUES": MetricKind("texts", 1, ("regex",)),
    "FORMATTED_DATE": MetricKind("texts", 1, ("date_format",)),
    "FORMATTED_STRING": MetricKind("texts", 1, ("length",)),
    "TOP_N": MetricKind("texts", 1, optional=("top", "capacity"), has_own_scan=True),
    "COLUMN_EQ": MetricKind("texts", 2),
    "DAY_DISTANCE": MetricKind("texts", 2, ("threshold", "date_format")),
    "LEVENSHTEIN_DISTANCE": MetricKind("texts", 2, ("threshold",)),
}
