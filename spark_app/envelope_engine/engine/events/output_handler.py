"""The `output` event handler."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.events import Event
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.event_handlers import EventHandler
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.handlers import OutputHandlerOptions
from envelope_engine.spec.options.planners import Mutation


class OutputEventHandler(EventHandler[OutputHandlerOptions]):
    """Writes seldom: the first events come before there is a runtime, and a file for each would be waste."""

    def __init__(self, options: OutputHandlerOptions) -> None:
        super().__init__(options)
        self.events: list[Event] = []

    def handle(self, event: Event) -> None:
        self.events.append(event)

    def flush(self, context: Callable[[], Context]) -> None:
        events, self.events = self.events, []
        try:
            if events:
                self._write(events, context)
        except NeedsSpark:
            self.events = events
            raise

    def _write(self, events: list[Event], context: Callable[[], Context]) -> None:
        # Each attempt at a run has events of its own, so each publishes under another name.
        own = replace(context(), step=f"events {events[0].id}")
        run = {"pipeline_id": own.run_id, "application_id": own.session.application_id}
        records = [
            {"event_id": e.id, "timestamp_utc": e.time, "event_type": e.type.envelope_name, "message": e.message} | run
            for e in events
        ]
        with blaming("", own.session):
            batch = pa.RecordBatch.from_pylist(records)
            rows = (
                own.session.transfer.from_batches(from_arrow_schema(batch.schema), [batch])
                if own.session.files.is_local
                else own.spark.createDataFrame(pa.table(batch))
            )
            rows = rows.coalesce(1)
            with closing(self.options.output.create().stage(own, [Change(Mutation.INSERT, rows)])) as staged:
                staged.publish()
