"""Manifests as YAML that people like to read, and that kubectl reads as we do."""

import io
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import yaml

from envelope_engine.spec.formats.limits import LONGEST_USUAL_KEY

# kubectl takes these for booleans or numbers, and PyYAML would leave them bare.
KUBECTL_WOULD_TYPE = re.compile(r"[yYnN]|[-+]?[0-9.][0-9a-fA-FoOxX_.+-]*")
_PLAIN: Any = yaml.SafeDumper(io.StringIO())
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.Node:
        style = "|" if "\n" in text else '"' if KUBECTL_WOULD_TYPE.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def section(self, tree: dict[str, Any]) -> yaml.Node:
        is_short = len(str(tree)) < 90 and "\\n" not in str(tree)
        return self.represent_mapping("tag:yaml.org,2002:map", tree, flow_style=is_short)

    def items(self, values: list[Any]) -> yaml.Node:
        is_plain = not any(isinstance(value, dict | list) for value in values)
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=is_plain)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(dict, _Dumper.section)
_Dumper.add_representer(list, _Dumper.items)


def as_yaml(documents: Iterable[object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def as_block_yaml(document: object) -> str:
    """What `yaml.dump` gives, in a third of its time. The operator's webhook waits for it."""
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]

    def add(value: object) -> None:
        if isinstance(value, dict):
            events.append(_MAPPING[0])
            for key, child in value.items():
                events.append(_key(key) if len(key) <= LONGEST_USUAL_KEY else _scalar(key))
                add(child)
            events.append(_MAPPING[1])
        elif isinstance(value, list):
            events.append(_SEQUENCE[0])
            for child in value:
                add(child)
            events.append(_SEQUENCE[1])
        else:
            events.append(_scalar(value))

    add(document)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=2**20))


def _scalar(value: object) -> yaml.Event:
    if not isinstance(value, str):
        return yaml.ScalarEvent(None, None, (True, False), _PLAIN.represent_data(value).value)
    may_be_bare = _PLAIN.resolve(yaml.ScalarNode, value, (True, False)) == _PLAIN.DEFAULT_SCALAR_TAG
    return yaml.ScalarEvent(None, None, (may_be_bare, True), value)


_key = lru_cache(maxsize=1000)(_scalar)
