"""Prints docs/native-functions.md from the rules."""

import textwrap

from envelope_engine.runtime.native.sql import generators, windows
from envelope_engine.runtime.native.sql.aggregates import GROUP_FUNCTIONS
from envelope_engine.runtime.native.sql.rules import RULES

INTRODUCTION = """# Functions that run natively

`make generate` writes this page from the rules. A query with any other function runs on Spark, and so do the forms and
values that [Runtimes](runtimes.md#what-still-needs-spark) lists.
"""


def page() -> str:
    named = {key for key in RULES if isinstance(key, str) and " " not in key}
    kinds = {
        "Of a row": named - GROUP_FUNCTIONS,
        "Of a group or a window": named & GROUP_FUNCTIONS,
        "Of a window": set(windows.POSITIONAL),
        "That make rows": set(generators.GENERATORS),
    }
    sections = (
        f"## {title}\n\n{textwrap.fill(', '.join(f'`{name.lower()}`' for name in sorted(names)), 120)}\n"
        for title, names in kinds.items()
    )
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    print(page(), end="")
