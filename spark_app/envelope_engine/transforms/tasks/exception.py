"""The `exception` task."""

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.tasks import Task
from envelope_engine.spec.options.tasks import ExceptionTaskOptions


class ExceptionTask(Task[ExceptionTaskOptions]):
    def run(self, context: Context) -> None:
        raise RunError(self.options.message)
