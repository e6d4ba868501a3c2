"""Keeping secrets out of reports, Events, logs and mail.

A value is secret by where it came from: a Secret, a key or a variable such as `password`, or a URL's password. Parsers
and clients echo pieces of what they are given, so each word of a secret is hidden as well as the whole.
"""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from envelope_engine.spec.formats.limits import LONGEST_USUAL_KEY
from envelope_engine.spec.formats.tree import map_scalars

SECRET_NAME = re.compile(
    r"passw|pwd|passphrase|secret|token|credential|jaas|(api|access|private|account|encryption)[._-]?key", re.IGNORECASE
)
# For text that came from no configuration, such as a server's message.
URL_PASSWORD = re.compile(
    r"(://[^/\s:@]{0,200}:)[^/\s@]{1,200}(?=@)|((?:password|secret|token)=)[^&;\s]+", re.IGNORECASE
)
URL = re.compile(r"\s*(jdbc:|[\w+.-]+://)")
# To the last @, since people do not encode the password. The second is Oracle's form.
LOGIN = re.compile(r"(?:\A[^/]*://[^/:@]*:(?![0-9]+(?:[/?;,]|\Z))|\Ajdbc:oracle:\w+:[^/@]+/)(.*)@", re.DOTALL)
NAMED = r"(?:password|pwd|secret|token|sig|signature)="
# What follows an & or a ; may be the password's tail, unless it is one of the usual parameters.
IN_URL = re.compile(
    rf"{NAMED}(.*?)(?=[&;](?:user|ssl|current|application|connect|login|database|encrypt|trust|target|options)\w*=|\Z)",
    re.IGNORECASE | re.DOTALL,
)
IN_SETTING = re.compile(rf"""{NAMED}(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(\S+))""", re.IGNORECASE)
SETTINGS = re.compile(r"(^|\.)(conf|parameters?|env)\b")
# Hiding a short everyday value, such as a year, would garble messages.
SHORTEST_POSSIBLE_SECRET, SHORTEST_PIECE = 6, 4
MASK = "***"
# Hadoop's keys for one storage account end in its host.
AZURE_ACCOUNT = re.compile(r"\.\w+\.(dfs|blob)\.[\w.-]+$")


def passwords_in(text: str) -> list[str]:
    """The passwords within a URL, or within settings such as Java's options."""
    patterns = (LOGIN, IN_URL) if URL.match(text) else (IN_SETTING,)
    return [found for pattern in patterns for match in pattern.finditer(text) for found in match.groups() if found]


class Redactor:
    """Puts `${NAME}` back wherever a value from the environment shows, and a mask in place of any other secret."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._secrets: set[str] = set()
        self._words: set[str] = set()
        self._compiled: tuple[re.Pattern[str], list[str]] | None = None

    def _hide_whole(self, value: str, mask: str) -> None:
        if value.strip():
            forms = (value, value.strip(), quote(value), quote_plus(value), repr(value)[1:-1], json.dumps(value)[1:-1])
            self._masks, self._compiled = dict.fromkeys(forms, mask) | self._masks, None

    def hide(self, value: str, mask: str = MASK) -> None:
        """Of a URL or of settings, only the passwords' words are hidden, so that errors can still name the server."""
        self._hide_whole(value, mask)
        if not self._hide_within(value) and not URL.match(value):
            self._hide_words(value)

    def _hide_within(self, text: str) -> bool:
        found = [password for password in passwords_in(text) if not re.fullmatch(r"\$\{[^}]*\}", password)]
        for password in found:
            self._hide_whole(password, MASK)
            self._hide_words(password)
        return bool(found)

    def _hide_words(self, secret: str) -> None:
        self._secrets.add(secret)
        forms = " ".join([secret, unquote(secret), unquote_plus(secret), secret.lower()])
        self._words, self._compiled = self._words | set(re.findall(rf"\w{{{SHORTEST_PIECE},}}", forms)), None

    def hide_if_secret(self, name: str, value: str) -> None:
        if SECRET_NAME.search(name):
            self.hide(value, f"${{{name}}}")
        elif len(value) >= SHORTEST_POSSIBLE_SECRET:
            self._hide_whole(value, f"${{{name}}}")
            self._hide_within(value)

    def hide_written_secrets(self, tree: Any) -> None:
        """Also hide passwords that stand in the configuration itself."""

        def note(path: str, text: str) -> None:
            if is_secret_key(path) and "${" not in text and text.lower() not in ("true", "false"):
                self.hide(text)
            elif ("=" in text or "@" in text) and (URL.match(text) or SETTINGS.search(path)):
                self._hide_within(text)

        map_scalars(tree, note)

    def hide_parts(self, values: Iterable[str]) -> None:
        """Hides each of these parameter values that has become part of a secret."""
        for value in values:
            if len(value) >= SHORTEST_PIECE - 1 and any(value in secret for secret in self._secrets):
                self._hide_whole(value, MASK)

    def __call__(self, text: str) -> str:
        if self._masks:
            pattern, masks = self._compiled = self._compiled or self._compile()
            text = pattern.sub(lambda match: masks[(match.lastindex or 1) - 1], text)
        return URL_PASSWORD.sub(lambda match: f"{match[1] or match[2]}{MASK}", text)

    def _compile(self) -> tuple[re.Pattern[str], list[str]]:
        longest_first = sorted(self._masks, key=len, reverse=True)
        patterns = [f"((?i:{re.escape(value)}))" for value in longest_first]
        patterns += [rf"(\b(?:{'|'.join(sorted(self._words))})\b)"] * bool(self._words)
        return re.compile("|".join(patterns)), [*(self._masks[value] for value in longest_first), MASK]

    def tree(self, tree: Any) -> Any:
        return map_scalars(tree, lambda _, text: self(text))


def is_secret_key(path: str) -> bool:
    path = AZURE_ACCOUNT.sub("", path) if ".dfs." in path or ".blob." in path else path
    name = ".".join(path.rsplit(".", 2)[-2:]) if path.endswith(".key") else path.rpartition(".")[2]
    return bool(_usual_name(name) if len(name) <= LONGEST_USUAL_KEY else SECRET_NAME.search(name))


_usual_name = lru_cache(maxsize=1000)(SECRET_NAME.search)
