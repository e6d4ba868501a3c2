"""`envelope plan` and `envelope preview`."""

from collections.abc import Sequence
from dataclasses import replace

from rich.table import Table
from rich.text import Text

from envelope_engine.authoring import drawing
from envelope_engine.cli.output import exiting_on_errors, print_warning
from envelope_engine.cli.summary import plain_console
from envelope_engine.core.printing import printable
from envelope_engine.engine.local.request import Request
from envelope_engine.runtime.choice import choose
from envelope_engine.spec.validation.query_rules import query_doubts


def plan_command(request: Request, mermaid: bool, deep: bool) -> None:
    with exiting_on_errors() as redact:
        pipeline = request.one_of(loaded := replace(request, spares_logins=True).load(redact))
        for warning in (*loaded.warnings, *query_doubts(pipeline)):
            print_warning(redact(warning))
        if mermaid:
            print("\n".join(drawing.as_mermaid(pipeline)))
            return
        from envelope_engine.authoring.deep_validation import likely_choice, problems_of

        choice, unresolved = likely_choice(pipeline, choose(pipeline, request.runtime))
        differences = problems_of(pipeline, choice) if deep and choice.runtime == "spark" else []
    console, table, checks = plain_console(), Table.grid(padding=(0, 2)), drawing.checks_by_step(pipeline)
    for lines, name in drawing.as_lanes(pipeline):
        if not name:
            table.add_row(Text(lines, "cyan", no_wrap=True))
            continue
        what = Text(printable(drawing.describe(pipeline.graph.steps[name], redact)))
        what.append(f"; checks: {', '.join(checks[name])}" if name in checks else "", "dim")
        table.add_row(Text(lines, "cyan", no_wrap=True), Text(name, "bold"), what)
    console.print(table)
    for target in pipeline.targets:
        does = [f"writes to {target.folder}"] * bool(target.folder) + [f"mails {to}" for to in target.spec.mailing_list]
        console.print(redact(f"Target {target.name}: {', '.join(does) or 'alerts'}"), soft_wrap=True)
    console.print(f"Runtime: {choice.runtime} ({redact(choice.reason)})", soft_wrap=True)
    if choice.may_fall_back:
        console.print("An unusual value or table can still hand a run to Spark.")
    for problem in differences:
        print_warning(redact(str(problem)))
    for problem in unresolved:
        why = "" if problem.is_of_output else "the runtime may differ, since this could not be resolved: "
        print_warning(redact(f"{why}{problem}"))


def preview_command(request: Request, step: str, limit: int) -> None:
    with exiting_on_errors() as redact:
        pipeline = request.one_of(replace(request, spares_logins=True).load(redact))
        from envelope_engine.authoring.dry_run import DryRunScope, dry_run, table_of
        from envelope_engine.engine.graph.state import GraphState

        def look(done: GraphState) -> tuple[list[tuple[str, str]], list[Sequence[str | None]]]:
            rows = table_of(done, step)
            return rows.dtypes, list(done.session.transfer.as_text(rows, limit + 1))

        columns, rows = dry_run(
            pipeline, choose(pipeline, request.runtime), DryRunScope([step], takes_new_rows=True), look, step
        )
    table = Table(box=None, pad_edge=False)
    for name, kind in columns:
        table.add_column(Text.assemble(printable(name), "\n", (kind, "dim not bold")), overflow="fold")
    for row in rows[:limit]:
        table.add_row(*(Text("NULL", "dim") if value is None else Text(printable(redact(value))) for value in row))
    plain_console().print(table)
    print(f"\nThe first {limit:,} row(s); --limit shows more." if len(rows) > limit else f"\n{len(rows):,} row(s).")
