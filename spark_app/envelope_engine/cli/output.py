"""What all commands print alike."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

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


class _Redacted(io.TextIOWrapper):
    def __init__(self, stream: TextIO, redact: Redactor) -> None:
        super().__init__(open(stream.fileno(), "wb", closefd=False), errors="backslashreplace", line_buffering=True)  # noqa: SIM115
        self._redact = redact

    def write(self, text: str) -> int:
        super().write(self._redact(text))
        return len(text)


@contextmanager
def redacting_output(redact: Redactor) -> Iterator[None]:
    """The end of a driver's log goes into the status and into mail, with whatever a plugin has printed."""
    with (
        _Redacted(sys.stdout, redact) as output,
        _Redacted(sys.stderr, redact) as errors,
        redirect_stdout(output),
        redirect_stderr(errors),
    ):
        yield


@contextmanager
def exiting_on_errors() -> Iterator[Redactor]:
    redact = Redactor()
    try:
        yield redact
    except (ConfigError, RunError) as error:
        log_traceback(error, redact)
        print_error(redact(str(error)))
        raise typer.Exit(INVALID if isinstance(error, ConfigError) else FAILED) from None
