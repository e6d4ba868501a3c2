"""An alert as a mail, in text and HTML, with the results attached."""

from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import format_datetime
from html import escape

from envelope_engine.alerts.results import as_csv, result_table
from envelope_engine.alerts.wording import Wording
from envelope_engine.core.report import RunReport, now
from envelope_engine.spec.model.targets import Target

CELL = 'style="padding:6px 12px;border-bottom:1px solid #ddd;text-align:left;vertical-align:top"'


def compose(
    wording: Wording, report: RunReport, target: Target, sender: str, recipients: Sequence[str]
) -> EmailMessage:
    message = EmailMessage()
    message["From"] = sender
    message["To"] = ", ".join(recipients)
    message["Subject"] = wording.title
    message["Date"] = format_datetime(now())
    message["Message-ID"] = f"<{wording.id}@envelope.dev>"
    message["Auto-Submitted"] = "auto-generated"
    footer = f"You are on the mailing list of the target {target.name}."
    message.set_content("\n\n".join([wording.title, *wording.lines, footer]))
    message.add_alternative(_html(wording, footer), subtype="html")
    columns, rows = result_table(report, target.spec)
    if rows:
        message.add_attachment(
            as_csv(columns, rows, target.spec.config), subtype="csv", filename=f"{target.file_stem}.csv"
        )
    return message


def _html(wording: Wording, footer: str) -> str:
    def row(tag: str, *cells: str) -> str:
        return "<tr>" + "".join(f"<{tag} {CELL}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = "".join(row("td", name, check.message, check.description) for name, check in wording.failed.items())
    table = f'<table style="border-collapse:collapse">{row("th", "Failed check", "Result", "About")}{rows}</table>'
    colour = "#1a7f37" if wording.reason == "recovered" else "#cf222e"
    paragraphs = "".join(f"<p>{escape(text)}</p>" for text in wording.paragraphs)
    return (
        f'<html><body style="font-family:sans-serif"><h3 style="color:{colour}">{escape(wording.title)}</h3>'
        f'{table if rows else ""}{paragraphs}<p style="color:#666">{escape(footer)}</p></body></html>'
    )
