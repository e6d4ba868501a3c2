"""The `compact` task."""

import logging
from datetime import timedelta

from envelope_engine.sdk.context import Context
from envelope_engine.sdk.tasks import Task
from envelope_engine.spec.options.tasks import CompactTaskOptions
from envelope_engine.spec.options.values import seconds_of

log = logging.getLogger("envelope")


class CompactTask(Task[CompactTaskOptions]):
    def run(self, context: Context) -> None:
        output = self.options.table.create()
        output.repair(context)
        done = output.keep_up(context, timedelta(seconds=seconds_of(self.options.retention)))
        log.info("Step '%s' %s", context.step, done)
