"""Invalid pipelines, each with its message. A laptop and a cluster must give the same one."""

from support.pipelines import check, metric, read, sql, write

PRINT = {"print.data.enabled": True}
ONE = sql("SELECT 1 AS n")

INVALID = {
    "cycle": (
        {"steps": {"b": sql("SELECT 1", "a") | PRINT, "a": sql("SELECT 1", "c"), "c": sql("SELECT 1", "b")}},
        "steps.a.dependencies: the steps form a cycle: a -> c -> b -> a",
    ),
    "missing dependency": (
        {"steps": {"orders": ONE, "b": sql("SELECT 1", "order") | PRINT}},
        "steps.b.dependencies: there is no step 'order'; did you mean 'orders'?",
    ),
    "undeclared dependency": (
        {"steps": {"orders": ONE, "b": sql("SELECT * FROM Orders") | PRINT}},
        "steps.b.deriver.query.literal: it reads the step 'orders' without depending on it; "
        "add 'orders' to 'dependencies'",
    ),
    "unknown key": (
        {"steps": {"a": read("a.csv", seperator=";") | PRINT}},
        "steps.a.input.seperator: unknown key; did you mean 'separator'?",
    ),
    "unknown section": ({"steps": {"a": ONE | PRINT}, "qualty": {}}, "qualty: unknown key; did you mean 'quality'?"),
    "unknown type": (
        {"steps": {"a": {"input": {"type": "filesytem"}} | PRINT}},
        "steps.a.input: unknown input type 'filesytem'; did you mean 'filesystem'?",
    ),
    "nothing to do": (
        {"steps": {"a": ONE}},
        "steps: the pipeline has nothing to write, check or print; add an output, a check or print.data.enabled",
    ),
    "no planner": (
        {"steps": {"a": ONE | {"output": write()["output"]}}},
        "steps.a: an output needs a planner; set planner.type to one of: append, overwrite",
    ),
    "unknown metric": (
        {
            "steps": {"a": ONE},
            "quality": {"metrics": [metric("rows", "ROW_COUNT", "a")], "checks": [check("c", "EQUAL_TO", "row", 1)]},
        },
        "quality.checks[0]: check 'c' names an unknown metric 'row'; did you mean 'rows'?",
    ),
}
