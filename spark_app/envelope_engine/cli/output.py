"""What all commands print alike."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from envelope_engine.core.debugging import log_traceback
from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.report import FAILED, INVALID
from envelope_engine.spec.formats.redaction import Redactor


def print_error(text: str) -> None:
    for line in text.splitlines():
        print(f"error: {line}", file=sys.stderr)


def print_manifests(text: str) -> None:
    """Manifests are UTF-8, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


def print_warning(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


@contextmanager
def exiting_on_errors() -> Iterator[Redactor]:
    redact = Redactor()
    try:
        yield redact
    except (ConfigError, RunError) as error:
        log_traceback(error, redact)
        print_error(redact(str(error)))
        raise typer.Exit(INVALID if isinstance(error, ConfigError) else FAILED) from None
