"""`envelope state`."""

from contextlib import ExitStack, closing
from datetime import timedelta

from envelope_engine.cli.output import exiting_on_errors
from envelope_engine.cli.summary import plain_console, print_table
from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.engine.incremental.state import Cursor, CursorState, StateFolder
from envelope_engine.engine.local.request import Request
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.choice import choose, start
from envelope_engine.sdk.inputs import EPOCH
from envelope_engine.spec.model.pipeline import STATE_PATH
from envelope_engine.spec.model.streams import incremental_inputs


def state_command(request: Request, resets: bool, step: str | None, abandons: bool) -> None:
    with exiting_on_errors() as redact, ExitStack() as held:
        pipeline = request.one_of(request.load(redact))
        if not (names := incremental_inputs(pipeline.spec.steps)):
            raise ConfigError(f"{pipeline.name} has no incremental input, and so no state")
        if step and not resets:
            raise ConfigError("--step: it says which cursor --reset forgets")
        storage = Storage(pipeline, is_read_only=not (resets or abandons))
        if storage.locate(pipeline.folders[STATE_PATH]).needs_jvm:
            held.enter_context(closing(start(choose(pipeline, "spark"), pipeline, storage)))
        folder = StateFolder(pipeline, storage)
        if resets or abandons:
            held.enter_context(folder.locked())
            folder.write(_changed(folder.read(), resets, step, abandons))
        state = folder.read()
    console, stored = plain_console(), {cursor.step for cursor in state.cursors.values()}
    console.print(redact(f"{pipeline.name}: {folder.path}"), soft_wrap=True)
    rows = [(name, cursor.column or "files", _position(cursor)) for name, cursor in state.cursors.items()]
    print_table(
        console, ("Step", "Cursor", "Taken"), rows + [(name, "", "nothing yet") for name in names if name not in stored]
    )
    if state.date:
        console.print(f"\nThe latest run that published was for {state.date}.")
    if state.pending:
        console.print(f"The run {state.pending.run_id} was cut short while it published. The next run finishes it.")


def _changed(state: CursorState, resets: bool, step: str | None, abandons: bool) -> CursorState:
    if step and state.pending and not abandons:
        raise ConfigError(f"the run {state.pending.run_id} was cut short; run the pipeline first, or add --abandon")
    state.pending = None
    if not resets:
        return state
    kept = {name: cursor for name, cursor in state.cursors.items() if step and step not in (name, cursor.step)}
    if step and kept == state.cursors:
        raise ConfigError(f"--step: no step '{step}' has a cursor{suggest(step, state.cursors)}")
    return state.model_copy(update={"cursors": kept}) if kept else CursorState(format_version=1)


def _position(cursor: Cursor) -> str:
    if cursor.column is None:
        return f"{len(cursor.files):,} file(s)"
    if cursor.value is None:
        return "rows in the future" if cursor.top else "nothing yet"
    moment = cursor.is_time and EPOCH + timedelta(microseconds=int(cursor.value))
    return f"up to {moment or cursor.value}"
