"""Turning whatever a step raises into a failure that names the step and the cause."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from envelope_engine.core.errors import MARK, Blocked, ConfigError, RunError, RuntimeFailure
from envelope_engine.runtime.session import Session


@contextmanager
def blaming(step: str, session: Session, queries: Mapping[str, str] | None = None) -> Iterator[None]:
    """Rows are computed late, so a failure may belong to one of the earlier steps' `queries`."""
    try:
        yield
    except RunError as error:
        error.step = None if isinstance(error, Blocked) else error.step or step
        raise
    except ConfigError:
        raise
    except Exception as error:
        fragment = session.failing_sql(error)
        suspects = [name for name, query in list((queries or {}).items()) if fragment and fragment in query]
        raise failure_from(error, suspects[0] if len(suspects) == 1 else step, session) from error


def failure_from(error: Exception, step: str | None, session: Session) -> RunError:
    if (cause := session.explain(error)) is not None:
        if len(marked := cause.split(MARK)) > 3:
            return RunError(marked[2], marked[1])
        for owner, diagnose in list(session.diagnoses.items()):
            if better := diagnose(cause):
                return RunError(better, owner)
        return RuntimeFailure(cause, step)
    if isinstance(error, OSError) and error.strerror:
        return RunError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror, step)
    # The fault is ours or a plugin's, so another runtime is no cure.
    return RunError(f"{type(error).__name__}: {error}", step)
