"""Making a pipeline's functions available to its queries."""

from collections.abc import Sequence

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.failures import failure_from
from envelope_engine.spec.options.udfs import UdfOptions


def register_udfs(session: Session, udfs: Sequence[UdfOptions]) -> None:
    for options in udfs:
        try:
            plugin = options.create()
            function = F.udf(plugin.function(), plugin.return_type)
            session.spark.udf.register(
                options.name, function if plugin.deterministic else function.asNondeterministic()
            )
        except Exception as error:
            raise RunError(f"udf '{options.name}': {failure_from(error, None, session).cause}") from error
