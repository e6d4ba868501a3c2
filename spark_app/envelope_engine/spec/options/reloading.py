"""Options of what a stream loads again as it runs: repetitions of steps, and config loaders."""

from typing import Literal

from envelope_engine.spec.options.base import Count, key
from envelope_engine.spec.options.registry import Options, built_in
from envelope_engine.spec.options.values import AnyPath, Duration, LocalPath


class RepetitionOptions(Options):
    kind = "repetition"

    min_interval: Duration | None = key(
        "min-repeat-interval", "The least time between two loads. Unset, 60s for a flag file.", None
    )


@built_in("scheduled", "transforms.repetitions:ScheduledRepetition")
class ScheduledOptions(RepetitionOptions):
    """Loads the step again at an interval."""

    every: Duration = key(None, "The interval.")


@built_in("flagfile", "transforms.repetitions:FlagFileRepetition")
class FlagFileOptions(RepetitionOptions):
    """Loads the step again when a file says so."""

    file: AnyPath = key(None, "The file.")
    trigger: Literal["present", "modified"] = key(None, "It appears, and is then deleted; or it changes.", "present")
    poll_interval: Duration = key("poll-interval", "How often to look.", "10s")
    max_failures: Count = key("fail-after", "How many looks in a row may fail before the stream does.", 10)


class ConfigLoaderOptions(Options):
    kind = "config loader"


@built_in("file", "transforms.config_loaders:FileConfigLoader")
class FileLoaderOptions(ConfigLoaderOptions):
    """Reads HOCON, JSON or properties, such as a mounted ConfigMap."""

    path: LocalPath = key(None, "The file.")
