"""Limits on what a user may write. They keep one pipeline from exhausting the operator or a driver."""

from typing import Any

from envelope_engine.core.errors import ConfigError

# A run's specification has to fit a ConfigMap, which holds 1 MiB.
MAX_CONFIG_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_INCLUDES = 100
# After aliases, includes and substitutions are expanded.
MAX_VALUES = 200_000
MAX_EXPANDED_CHARACTERS = 10_000_000
# Steps, once loops are unrolled.
MAX_STEPS = 10_000
MAX_ITERATIONS = 1_000
MAX_LOOPS = 100
MAX_GROUPS = 1000
MAX_CHECKS = 1_000
MAX_METRICS = 2_000
# Longer ones are allowed, but no cache keeps them.
LONGEST_USUAL_KEY = 100


def check_size(text: str) -> None:
    if len(text.encode(errors="replace")) > MAX_CONFIG_BYTES:
        raise ConfigError(f"the configuration is larger than the limit of {MAX_CONFIG_BYTES:,} bytes")


def check_tree(tree: Any) -> None:
    """Refuse a tree that is too deep or too large once its shared branches are counted in full."""
    pending = [(tree, 1)]
    values = characters = 0
    while pending:
        value, depth = pending.pop()
        values += 1
        if depth > MAX_DEPTH:
            raise ConfigError(f"the configuration is nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES or characters > MAX_EXPANDED_CHARACTERS:
            raise too_large()
        if isinstance(value, dict):
            pending.extend((child, depth + 1 + key.count(".")) for key, child in value.items())
        elif isinstance(value, list):
            pending.extend((child, depth + 1) for child in value)
        elif isinstance(value, str):
            characters += len(value)


def too_large() -> ConfigError:
    return ConfigError(
        f"the configuration expands past the limit of {MAX_VALUES:,} values or {MAX_EXPANDED_CHARACTERS:,} characters"
    )
