"""Which columns of an input a run may use, judged by the words of the queries that read it."""

import re
from collections.abc import Sequence

from envelope_engine.spec.formats.tree import flatten
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.options.derivers import SqlDeriverOptions

WORD = re.compile(r"\w+", re.ASCII)
# A star that is no product and no count, and the other ways to use a column without its name.
UNNAMED = re.compile(r"(?:[^\w\s)`]|\b(?:select|distinct|all))\s*\*|\b(?:natural|pivot|unpivot|table)\b")
NO_USE = re.compile(r"\bcount\s*\(\s*\*\s*\)")
COMMENT = re.compile(r"--.*|/\*[\s\S]*?\*/")
KEYS_THAT_USE_NONE = {"type", "dependencies", "input", "small"}


def _words_for_columns(pipeline: Pipeline, name: str) -> set[str] | None:
    """In lower case. None if any column may be used."""
    steps, named = pipeline.spec.steps, re.escape(name.lower())
    mention = re.compile(rf"(?<!\w){named}(?!\w)")
    # Such as `orders AS o(a, b)`, which names the columns anew.
    renaming = re.compile(rf"(?:\bfrom|\bjoin|,)\s*`?{named}`?\s+(?:as\s+)?(?!(?:where|on|using|join)\b)\w+\s*\(")
    # After an early publish, Spark may take the rows over whole.
    if name not in steps or steps[name].model_fields_set - KEYS_THAT_USE_NONE or pipeline.graph.after_early_publish():
        return None
    if mention.search(repr(pipeline.spec.quality).lower()):
        return None
    words = set[str]()
    for other, step in steps.items():
        query = step.deriver if isinstance(step, DataStep) and isinstance(step.deriver, SqlDeriverOptions) else None
        if query and query.file:
            return None
        values = flatten(pipeline.step_trees[other]).values()
        if other == name or not mention.search(" ".join(map(str, values)).lower()):
            continue
        if not query or "${" in (text := (query.literal or "").lower()):
            return None
        readings = (text, COMMENT.sub(" ", text))  # What looks like a comment may lie in a string.
        if any(UNNAMED.search(NO_USE.sub("0", each)) or renaming.search(each) for each in readings):
            return None
        words.update(WORD.findall(text))
    return words


def used_among(pipeline: Pipeline, name: str, columns: Sequence[str]) -> list[bool]:
    words = _words_for_columns(pipeline, name)
    return [words is None or not WORD.fullmatch(column) or column.lower() in words for column in columns]
