"""Making a decision."""

from pyspark.sql.types import BooleanType, StringType

from envelope_engine.core.errors import RunError
from envelope_engine.engine.graph.live_graph import LiveGraph
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.spec.model.steps import DecisionStep


def decide(decision: DecisionStep, context: Context) -> bool:
    if decision.method == "literal":
        return bool(decision.result)
    rows = context.rows_of(decision.step)
    types = [field.dataType for field in rows.schema]
    if decision.method == "step_by_value":
        if types != [BooleanType()]:
            raise RunError(f"the step '{decision.step}' must have one boolean column, not {rows.schema.simpleString()}")
        found, which = rows.limit(2).collect(), "row"
    else:
        if types != [StringType(), BooleanType()]:
            raise RunError(
                f"the step '{decision.step}' must have a string column and then a boolean one, "
                f"not {rows.schema.simpleString()}"
            )
        rows = rows.toDF("key", "result")
        found = rows.where(column("key") == str(decision.lookup_key)).select("result").limit(2).collect()
        which = f"row with the key '{decision.lookup_key}'"
    if len(found) != 1:
        raise RunError(f"the step '{decision.step}' has {'more than one' if found else 'no'} {which}")
    if found[0][0] is None:
        raise RunError(f"the result in the step '{decision.step}' is null, which is neither true nor false")
    return bool(found[0][0])


def rejected_by(graph: LiveGraph, name: str, decision: DecisionStep, result: bool) -> list[str]:
    """The direct dependents that this result does not keep."""
    dependents = (graph.nodes[dependent] for dependent in graph.dependents[name])
    return [n.name for n in dependents if result == {n.name, *n.earlier_names}.isdisjoint(decision.if_true)]
