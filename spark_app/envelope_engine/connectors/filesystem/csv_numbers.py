"""A CSV column's numbers, respelt as Spark reads them."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import aggregate, column
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

NO_BREAK_SPACES = "\u00a0\u202f"
THOUSAND_OR_FRACTION = "-?[1-9][0-9]{0,2}[.][0-9]{3}"
SEPARATOR_CURE = "set decimal-separator to ',' for numbers like 1.234,5, or thousands-separator to ',' for 1,234.5"


def has_own_spellings(options: FilesystemInputOptions) -> bool:
    return bool(options.thousands or options.decimal_separator == ",") or bool(
        options.written("nan_value", "positive_infinity", "negative_infinity")
    )


def text_of_number(options: FilesystemInputOptions, given: Column) -> Column:
    text = _without_separators(given, options)
    spellings = {options.nan_value: "NaN", options.positive_infinity: "Inf", options.negative_infinity: "-Inf"}
    for written, usual in spellings.items():
        if written != usual:
            text = F.when(given == written, usual).otherwise(text)
    return text


def _without_separators(text: Column, options: FilesystemInputOptions) -> Column:
    point, thousands = options.decimal_separator or ".", options.thousands
    if point == "." and not thousands:
        return text

    def replaced(value: Column, old: str, new: str) -> Column:
        return F.replace(value, F.lit(old), F.lit(new)) if old not in ("", new) else value

    for space in NO_BREAK_SPACES if thousands == " " else ():
        text = replaced(text, space, " ")
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+|" if thousands else ""
    is_number = conversion.matches(text, f"[+-]?(?:{grouped}[0-9]*)(?:[{point}][0-9]*)?(?:[eE][+-]?[0-9]+)?")
    # Where the comma is the decimal separator, 1.5 is no number.
    other = replaced(text, ".", "_") if point == "," else text
    return F.when(is_number, replaced(replaced(text, thousands, ""), point, ".")).otherwise(other)


def refuse_ambiguous_points(path: str, sample: DataFrame, rows: DataFrame, names: Sequence[str]) -> None:
    """For a file with semicolons, as people save it who write 1.200 for a thousand and two hundred."""
    either = [conversion.matches(column(name), THOUSAND_OR_FRACTION) for name in names]
    asked = [(F.min, F.when(may, column(name))) for name, may in zip(names, either, strict=True)]
    asked += [(F.min, F.when(column(n).contains(".") & ~may, column(n))) for n, may in zip(names, either, strict=True)]
    for part in (sample, rows):
        found = aggregate(part, asked)
        if any(found[len(names) :]):
            return
    for name, text in zip(names, found, strict=False):
        if text:
            raise RunError(
                f"{path}: '{text}' in column '{name}' may have a decimal point or a thousands separator; "
                "set decimal-separator to '.' or to ','"
            )
