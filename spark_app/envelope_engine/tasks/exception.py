"""The `exception` task."""

from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.spec.options.tasks import ExceptionTaskOptions
from envelope_engine.tasks.base import Task


class ExceptionTask(Task[ExceptionTaskOptions]):
    def run(self, context: Context) -> None:
        raise RunError(self.options.message)
