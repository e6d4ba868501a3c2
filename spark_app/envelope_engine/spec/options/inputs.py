"""Options of inputs."""

from typing import Literal

from envelope_engine.spec.options.base import key
from envelope_engine.spec.options.registry import Options

# What later uses of an input's rows see: the same rows, also what this run has published since, or anyone's changes.
Consistency = Literal["snapshot", "own-writes", "live"]


class InputOptions(Options):
    kind = "input"

    allow_empty: bool = key("allow-empty", "With no rows, it may empty a table that a later step overwrites.", False)

    @property
    def has_errored(self) -> bool:
        """Whether it adds the step `<step>_errored`."""
        return self.is_opaque

    @property
    def consistency(self) -> Consistency:
        """Unless it says otherwise, the engine computes its rows once wherever two uses could differ."""
        return "live"

    @property
    def reads_only_local_files(self) -> bool:
        """Whether a test case may read this input, and so need not give its rows."""
        return False

    @property
    def is_stream(self) -> bool:
        return False

    @property
    def window_millis(self) -> int | None:
        return None

    @property
    def slide_millis(self) -> int | None:
        return None
