"""An alert as a message to Slack, to Teams or to anything that takes JSON."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from html import escape
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from envelope_engine.alerts.errors import TIMEOUT_SECONDS, DeliveryError
from envelope_engine.alerts.wording import Wording
from envelope_engine.core.report import now
from envelope_engine.spec.model.targets import Webhook

PREFIX = "ENVELOPE_WEBHOOK_"
# A timeout, a conflict, too early and too many. After any other status below 500, the same request fails again.
PASSING = (408, 409, 425, 429)
LONGEST_WAIT = timedelta(days=1)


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
    except HTTPError as error:
        raise DeliveryError(
            f"the webhook '{webhook.name}' did not take the alert: status {error.code}",
            is_lasting=error.code < 500 and error.code not in PASSING,
            retry_at=_retry_at(error.headers.get("Retry-After", "").strip()),
        ) from None
    except (OSError, ValueError, HTTPException):
        raise DeliveryError(f"the webhook '{webhook.name}' did not take the alert: it cannot be reached") from None


def _retry_at(header: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = now() + timedelta(seconds=int(header)) if header.isdecimal() else parsedate_to_datetime(header)
        return min(moment.replace(tzinfo=moment.tzinfo or UTC), now() + LONGEST_WAIT)
    return None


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
