"""Options of tasks."""

from envelope_engine.spec.options.base import Name, key
from envelope_engine.spec.options.registry import Options, built_in


class TaskOptions(Options):
    kind = "task"
    type_key = "class"

    type: str = key("class", "The task's name.")


@built_in("exception", "transforms.tasks.exception:ExceptionTask")
class ExceptionTaskOptions(TaskOptions):
    """Fails the run. It usually follows a decision."""

    message: Name = key(None, "The error's text.")
