"""DataQuality's postprocessors: reports made from steps and results, once the checks are judged."""

from typing import Any, Literal, Self

from pydantic import model_validator

from envelope_engine.spec.model.targets import FileName, ResultFile
from envelope_engine.spec.options.base import Count, Model, Name, Named, Text, key

# By mode: the keys that it requires and allows.
MODES = {
    "enrich": ((), ("source", "metrics", "checks", "extra")),
    "transpose_by_key": (("source", "key_columns"), ()),
    "transpose_by_column": (("source",), ("key_columns", "width")),
    "arrange": (("source", "order"), ()),
}


class SaveTo(ResultFile):
    """The one file that a postprocessor writes. It is replaced by each run."""

    file_name: FileName = key("fileName", "The file's name without its extension. Later postprocessors may read it.")


class PostprocessorConfig(Model):
    """What a postprocessor reads and writes."""

    source: Name | None = key(None, "A step, or an earlier postprocessor's `fileName`.", None)
    metrics: list[Name] = key(None, "enrich: metrics to add as columns.", [])
    checks: list[Name] = key(None, "enrich: checks whose status to add as columns.", [])
    extra: Named[Text] = key(None, "enrich: constants to add as columns.", {})
    key_columns: list[Name] | None = key(
        "keyColumns", "The columns to keep (by key) or to transpose (by column).", None
    )
    width: Count | None = key("numberOfColumns", "transpose_by_column: how many key-value pairs.", None, le=1000)
    order: list[Any] | None = key(
        "columnOrder", "arrange: each a name, `{name: type}` or `{name: {type: format}}`.", None
    )
    save_to: SaveTo = key("saveTo", "The file.")


class Postprocessor(Model):
    """A report made from a step and the run's results."""

    mode: Literal["enrich", "transpose_by_key", "transpose_by_column", "arrange"] = key(None, "What it does.")
    config: PostprocessorConfig = key(None, "What it reads and writes.")

    @model_validator(mode="after")
    def _config_fits_mode(self) -> Self:
        if self.mode in MODES:
            required, optional = MODES[self.mode]
            self.config.require(f"in 'config' with {self.mode}", *required)
            self.config.forbid(
                f"with {self.mode}", *sorted(self.config.model_fields_set - {"save_to", *required, *optional})
            )
        for entry in self.config.order or []:
            arranged(entry)
        return self


def arranged(entry: Any) -> tuple[str, str | None, str | None]:
    """An entry of `columnOrder` as its column, its type, and its number of decimals or its format."""
    if isinstance(entry, str):
        return entry, None, None
    if isinstance(entry, dict) and len(entry) == 1:
        [(name, how)] = entry.items()
        kind, form = next(iter(how.items())) if isinstance(how, dict) and len(how) == 1 else (how, None)
        if str(kind).lower() in ("double", "int", "long", "string") and isinstance(form, str | int | None):
            return name, str(kind).lower(), None if form is None else str(form)
    raise ValueError(
        "an entry of 'columnOrder' is a name, {name: double}, {name: {double: 2}} or {name: {int: '%05d'}}"
    )
