"""Steps before they are typed: grouping them by name, and filling in all but their loops' parameters."""

from collections import defaultdict
from collections.abc import Sequence

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.substitution import Substitution
from envelope_engine.spec.formats.tree import Tree, by_name
from envelope_engine.spec.model.step_graph import loop_body
from envelope_engine.spec.model.steps import step_type


def steps_by_name(written: object) -> Tree:
    try:
        steps = by_name(written)
    except ValueError as error:
        raise ConfigError(f"steps: {error}") from None
    if not isinstance(steps, dict):
        raise ConfigError("steps: expected the steps by name, as in 'steps: {my_step: {...}}'")
    if len(steps) > limits.MAX_STEPS:
        raise ConfigError(f"steps: {len(steps):,} steps are more than the limit of {limits.MAX_STEPS:,}")
    return steps


def substitute_step(name: str, step: object, loops: Sequence[Tree], substitution: Substitution) -> object:
    later = {str(loop["parameter"]) for loop in loops if "parameter" in loop}
    return substitution.apply_to_step(step, f"steps.{name}", later, open_ended=any("step" in loop for loop in loops))


def loops_around_steps(steps: Tree) -> dict[str, list[Tree]]:
    """For each step, the loops that repeat it. It is needed before the steps are typed."""
    sections = {name: step for name, step in steps.items() if isinstance(step, dict)}
    dependents: dict[str, list[str]] = defaultdict(list)
    for name, step in sections.items():
        if isinstance(step.get("dependencies"), list):
            for parent in step["dependencies"]:
                dependents[str(parent)].append(name)
    loops = {name for name, step in sections.items() if step_type(step) == "loop"}
    if len(loops) > limits.MAX_LOOPS:
        raise ConfigError(f"steps: {len(loops):,} loops are more than the limit of {limits.MAX_LOOPS}")
    around: dict[str, list[Tree]] = defaultdict(list)
    for loop in loops:
        for name in loop_body(loop, dependents, loops.__contains__):
            around[name].append(sections[loop])
    return around
