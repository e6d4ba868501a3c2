"""The line on which each key of a file stands. It is worked out only once there is an error to place."""

import re
from collections.abc import Mapping
from contextlib import suppress

import yaml

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.text_files import ConfigFormat

# By the key's path as errors spell it, such as `quality.checks[2].id`.
Lines = Mapping[str, int]


def yaml_lines(text: str) -> list[dict[str, int]]:
    """For each document that is not empty. The text is known to be within the limits."""

    def walk(node: yaml.Node, path: str, lines: dict[str, int]) -> dict[str, int]:
        if isinstance(node, yaml.MappingNode):
            for name, child in node.value:
                at = path if name.value == "<<" else f"{path}.{name.value}".removeprefix(".")
                _note(lines, at, name.start_mark.line + 1)
                walk(child, at, lines)
        elif isinstance(node, yaml.SequenceNode):
            for index, child in enumerate(node.value):
                lines[f"{path}[{index}]"] = child.start_mark.line + 1
                walk(child, f"{path}[{index}]", lines)
        return lines

    documents = (node for node in yaml.compose_all(text, yaml.CSafeLoader) if not node.tag.endswith(":null"))
    return [walk(node, "", {}) for node in documents]


def config_lines(text: str, file_format: ConfigFormat) -> dict[str, int]:
    """Without the keys of included files."""
    from envelope_engine.spec.formats.hocon_syntax import Parser, Section
    from envelope_engine.spec.loading.dataquality_files import QUALITY_KEYS

    found, lines = dict[str, int](), dict[str, int]()
    if file_format == "properties":
        found = {re.split(r"\s*[=:\s]", row.strip())[0]: n for n, row in enumerate(text.split("\n"), 1)}
    else:
        parser = Parser("", (), lambda _: Section([]))
        with suppress(ConfigError):
            parser.parse(text)
        found = parser.lines
    for path, line in found.items():
        _note(
            lines,
            re.sub(r"^\w+", lambda top: f"quality.{QUALITY_KEYS[top[0]]}" if top[0] in QUALITY_KEYS else top[0], path),
            line,
        )
    return lines


def _note(lines: dict[str, int], path: str, line: int) -> None:
    """`a.b: 1` is also where `a` first stands."""
    lines[path] = line
    for dot in re.finditer(r"\.", path):
        lines.setdefault(path[: dot.start()], line)


def line_of(problem: str, lines: Lines) -> int | None:
    """The line of the key with which a problem starts or, if the key is missing, of the nearest section around it."""
    path = re.sub(r"^(\w+\[[0-9]+\]): ", r"\1.", problem).partition(": ")[0]
    ends = [len(path), *(match.start() for match in reversed(list(re.finditer(r"[.\[]", path))))]
    return next((lines[path[:end]] for end in ends if path[:end] in lines), None)
