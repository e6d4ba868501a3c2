"""What `--debug` adds to the log."""

import logging
import os
import traceback
from collections.abc import Callable

VARIABLE = "ENVELOPE_DEBUG"
log = logging.getLogger("envelope.debug")


def is_debugging() -> bool:
    return os.environ.get(VARIABLE, "").lower() not in ("", "0", "false", "no")


def log_traceback(error: BaseException, redact: Callable[[str], str]) -> None:
    if not is_debugging():
        return
    # With the causes that a plain message leaves out.
    seen, each = set[int](), error
    while id(each) not in seen and (cause := each.__cause__ or each.__context__):
        seen.add(id(each))
        each.__suppress_context__, each = each.__cause__ is not None, cause
    log.warning("%s", redact("".join(traceback.format_exception(error)).rstrip()))
