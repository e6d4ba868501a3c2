"""An OAuth 2 access token for the SMTP server, by the client-credentials grant."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Self
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from envelope_engine.alerts.errors import TIMEOUT_SECONDS, DeliveryError

PREFIX = "ENVELOPE_SMTP_OAUTH_"
MICROSOFT_365 = "https://outlook.office365.com/.default"
MARGIN_SECONDS = 60
# Each client's token, and until when it serves.
_tokens: dict["OAuthClient", tuple[str, float]] = {}


@dataclass(frozen=True)
class OAuthClient:
    token_url: str
    client_id: str
    secret: str = field(repr=False)
    scope: str

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Self | None:
        names = [PREFIX + name for name in ("TOKEN_URL", "CLIENT_ID", "CLIENT_SECRET")]
        url, client, secret = values = [environment.get(name, "").strip() for name in names]
        if not any(values):
            return None
        if not all(values) or not url.startswith(("https://", "http://127.0.0.1:")):
            raise DeliveryError(f"OAuth 2 needs all of {', '.join(names)}, the first with https")
        return cls(url, client, secret, environment.get(f"{PREFIX}SCOPE", MICROSOFT_365).strip())

    def access_token(self) -> str:
        token, until = _tokens.get(self, ("", 0))
        if time.time() < until:
            return token
        form = {"client_id": self.client_id, "client_secret": self.secret, "scope": self.scope}
        try:
            body = urlencode(form | {"grant_type": "client_credentials"}).encode()
            with urlopen(self.token_url, body, TIMEOUT_SECONDS) as response:
                answer = json.load(response)
            _tokens[self] = str(answer["access_token"]), time.time() + int(answer.get("expires_in", 0)) - MARGIN_SECONDS
        except (OSError, ValueError, HTTPException, KeyError, TypeError) as error:
            cause = f"status {error.code}" if isinstance(error, HTTPError) else "no usable answer"
            raise DeliveryError(f"{self.token_url} gave no OAuth 2 token: {cause}") from None
        return _tokens[self][0]

    def forget_token(self) -> None:
        _tokens.pop(self, None)
