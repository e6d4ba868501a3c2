"""Manifests as YAML that people like to read, and that kubectl reads as we do."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

# kubectl takes these for booleans or numbers, and PyYAML would leave them bare.
KUBECTL_WOULD_TYPE = re.compile(r"[yYnN]|[-+]?[0-9.][0-9a-fA-FoOxX_.+-]*")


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
