"""An alert as a mail, in text and HTML, with the results attached."""

from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import format_datetime
from html import escape

from envelope_engine.alerts.wording import Wording
from envelope_engine.core.report import now
from envelope_engine.spec.model.targets import Target

CELL = 'style="padding:6px 12px;border-bottom:1px solid #ddd;text-align:left;vertical-align:top"'


def compose(wording: Wording, target: Target, sender: str, recipients: Sequence[str]) -> EmailMessage:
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
    if wording.attachment:
        message.add_attachment(wording.attachment[1], subtype="csv", filename=wording.attachment[0])
    return message


def _html(wording: Wording, footer: str) -> str:
    def row(tag: str, *cells: str) -> str:
        return "<tr>" + "".join(f"<{tag} {CELL}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = "".join(row("td", name, check.message, check.description) for name, check in wording.failed.items())
    table = f'<table style="border-collapse:collapse">{row("th", "Failed check", "Result", "About")}{rows}</table>'
    colour = "#1a7f37" if wording.is_good_news else "#cf222e"
    paragraphs = "".join(f"<p>{escape(text)}</p>" for text in wording.paragraphs)
    paragraphs += "".join(f"<p>{escape(name)}:</p><pre>{escape(text)}</pre>" for name, text in wording.verbatim.items())
    return (
        f'<html><body style="font-family:sans-serif"><h3 style="color:{colour}">{escape(wording.title)}</h3>'
        f'{table if rows else ""}{paragraphs}<p style="color:#666">{escape(footer)}</p></body></html>'
    )
