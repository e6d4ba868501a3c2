"""Reading the small text files that a configuration consists of."""

from pathlib import Path
from typing import Literal

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.spec.formats import limits

# JSON is a subset of HOCON.
ConfigFormat = Literal["hocon", "json", "properties"]


def format_of(name: str) -> ConfigFormat:
    return "properties" if name.lower().endswith(".properties") else "hocon"


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8 text; save it as UTF-8") from None
    limits.check_size(text)
    return text


def read_referenced_file(path: str) -> str:
    """A file that belongs to the configuration, such as a query or a schema."""
    try:
        return read_text(Path(path))
    except ConfigError as error:
        raise RunError(f"{path}: {error}") from None
