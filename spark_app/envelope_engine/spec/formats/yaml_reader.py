"""YAML to trees, with scalars kept as written, duplicate keys refused and size bounded."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.redaction import URL, is_secret_key
from envelope_engine.spec.formats.tree import Tree

WORDS = {"true": True, "false": False, "null": None, "Null": None, "NULL": None, "~": None, "": None}
# What people often do near a line that YAML refuses.
SLIPS = {
    r"^ *\t": "YAML is indented with spaces, not tabs",
    r"(^ *|:)\xa0": "there is a no-break space here or on the line before, as in text from a web page; retype it",
    r"^```": "remove the ``` lines around the YAML",
}
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_documents(text: str) -> list[Any]:
    limits.check_size(text)
    events: Iterator[yaml.Event] = yaml.parse(text, Loader=yaml.CSafeLoader)
    try:
        documents = [_Builder(events).next() for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        nearby = "\n".join(text.split("\n")[max(0, line - 1) : line + 1])
        slips = (cause for pattern, cause in SLIPS.items() if re.search(pattern, nearby, re.MULTILINE))
        cause = next(slips, f"{error.problem} {error.context or ''}".strip())
        cause += "; check the indentation, and quote a value that holds ': '" * cause.startswith("mapping values")
        raise ConfigError(f"line {line + 1}: {cause}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"character {error.position + 1}: {error.reason}; save the file as UTF-8 text") from None
    limits.check_tree(documents)
    return [document for document in documents if document is not None]


class _Builder:
    """Builds one document from parser events. PyYAML's own composer has no limit on nesting."""

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self.events = events
        self.anchors: dict[str | None, Any] = {}
        self.merged_keys = 0

    def next(self, depth: int = 0) -> Any:
        return self._build(next(self.events), depth)

    def _build(self, event: yaml.Event, depth: int) -> Any:
        assert isinstance(event, yaml.NodeEvent)
        if depth > limits.MAX_DEPTH:
            raise _at(event, f"nested deeper than the limit of {limits.MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _at(event, "this alias has no anchor before it; put a value that starts with * in quotes")
            return self.anchors[event.anchor]
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._build(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth, bool(getattr(event, "flow_style", False)))
        self.anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int, is_flow: bool) -> Tree:
        own: Tree = {}
        inherited: Tree = {}
        follows_secret, secret_end = False, None
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise _at(event, "a key must be plain text; put a value that holds { or [ in quotes")
            if event.value in own:
                raise _at(event, f"the key '{event.value}' appears twice")
            start = next(self.events)
            value = self._build(start, depth + 1)
            is_plain = isinstance(start, yaml.ScalarEvent) and not start.style
            # In { }, a comma ends a plain value, and an error would name its tail as an unknown key.
            if follows_secret and (_touches(secret_end, event) or (is_plain and _is_empty(start))):
                raise _at(event, "a comma ends the value before it; put a password or a URL that holds one in quotes")
            is_secret = is_secret_key(event.value) or (isinstance(value, str) and ":" in value and URL.match(value))
            follows_secret, secret_end = bool(is_flow and is_plain and is_secret), start.end_mark
            if event.value != "<<":
                own[event.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _at(event, "<< merges sections only")
                inherited = source | inherited
                self.merged_keys += len(inherited)
                if self.merged_keys > limits.MAX_VALUES:
                    raise limits.too_large()
        return inherited | own

    def _until(self, end: type[yaml.Event]) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), end):
            yield event


def _touches(end: Any, key: yaml.ScalarEvent) -> bool:
    """Whether only a comma stands between them, and the key is not a name as ours are."""
    return bool(key.start_mark and key.start_mark.index == end.index + 1 and not re.fullmatch("[a-z.-]+", key.value))


def _is_empty(event: Any) -> bool:
    return bool(event.start_mark.index == event.end_mark.index)


def _scalar(event: yaml.ScalarEvent) -> Any:
    """`no`, `010` and `1.10` stay text: the key that takes them decides what they mean."""
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return event.value
    if event.tag:
        raise _at(event, "a tag is not supported; put a value that starts with ! in quotes")
    return int(event.value) if INTEGER.fullmatch(event.value) else WORDS.get(event.value, event.value)


def _at(event: yaml.Event, cause: str) -> ConfigError:
    return ConfigError(f"line {event.start_mark.line + 1 if event.start_mark else 1}: {cause}")
