"""An alert as a message to Slack, to Teams or to anything that takes JSON."""

import json
import re
from collections.abc import Mapping
from html import escape
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from envelope_engine.alerts.smtp import TIMEOUT_SECONDS, DeliveryError
from envelope_engine.alerts.wording import Wording
from envelope_engine.spec.model.targets import Webhook

PREFIX = "ENVELOPE_WEBHOOK_"


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, which succeeds and delivers nothing."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(webhook: Webhook, wording: Wording, environment: Mapping[str, str]) -> None:
    """The URL is a secret of whoever runs the operator, so it never shows and no target can choose another."""
    wanted = _variable(PREFIX + webhook.name)
    url = next((value.strip() for name, value in environment.items() if _variable(name) == wanted), "")
    if not url.startswith(("https://", "http://")):
        raise DeliveryError(
            f"the webhook '{webhook.name}' has no URL; set {wanted}, or the chart's webhooks.secretName"
        )
    body = json.dumps(_payload(webhook.format, wording)).encode()
    try:
        build_opener(_NoRedirects).open(
            Request(url, body, {"Content-Type": "application/json"}), timeout=TIMEOUT_SECONDS
        ).close()
    except (OSError, ValueError, HTTPException) as error:
        cause = f"status {error.code}" if isinstance(error, HTTPError) else "it cannot be reached"
        raise DeliveryError(f"the webhook '{webhook.name}' did not take the alert: {cause}") from None


def _variable(name: str) -> str:
    return re.sub("[^A-Z0-9]", "_", name.upper())


def _payload(style: str, wording: Wording) -> dict[str, Any]:
    lines = [wording.title, *wording.lines]
    if style == "slack":
        # Escaped, so that users' text can neither link nor mention anyone.
        return {"text": escape("\n".join(lines), quote=False), "mrkdwn": False}
    if style == "teams":
        # A TextRun, unlike a TextBlock, reads no Markdown.
        blocks = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in lines]
        card = {"type": "AdaptiveCard", "version": "1.4", "body": blocks}
        return {
            "type": "message",
            "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
        }
    return {
        "id": wording.id,
        "reason": wording.reason,
        "pipeline": wording.pipeline,
        "run": wording.run,
        "title": wording.title,
        "failedChecks": {name: check.message for name, check in wording.failed.items()},
        "text": "\n".join(wording.lines),
    }
