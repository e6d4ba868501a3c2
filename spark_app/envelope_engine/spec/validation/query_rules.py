"""What `validate` can tell of queries without Spark."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.placeholders import PLACEHOLDER
from envelope_engine.spec.formats.sql_mistakes import mistake_in
from envelope_engine.spec.formats.text_files import read_text
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.options.derivers import SqlDeriverOptions


def _queries(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    for name, step in pipeline.spec.steps.items():
        if isinstance(step, DataStep) and isinstance(step.deriver, SqlDeriverOptions):
            with suppress(ConfigError):  # The file may be only where the run is.
                yield f"steps.{name}.deriver.query", step.deriver.literal or read_text(Path(step.deriver.file or ""))
    for number, check in enumerate(pipeline.spec.quality.checks):
        if check.config.query:
            yield f"quality.checks[{number}].config.query", check.config.query


def query_mistakes(pipeline: Pipeline) -> Iterator[str]:
    for key, query in _queries(pipeline):
        if mistake := mistake_in(query):
            yield f"{key}: in line {mistake[0]} of the query, {mistake[1]}"


def query_doubts(pipeline: Pipeline) -> Iterator[str]:
    """Our parser is not Spark's, so what it cannot read is only a warning."""
    for key, query in _queries(pipeline):
        from envelope_engine.spec.formats.queries import unparsed_line  # The parser is slow to import.

        if not PLACEHOLDER.search(query) and (line := unparsed_line(query)):
            step = key.removesuffix(".deriver.query")
            yield f"{step}: line {line} of the query may have a mistake; `validate --deep` asks Spark"
