"""Keeping secrets out of reports, Events, logs and mail."""

import re
from typing import Any
from urllib.parse import quote

from envelope_engine.spec.tree import map_text

SECRET_NAME = re.compile(r"passw|pwd|secret|token|credential|jaas|(api|access|private)[._-]?key", re.IGNORECASE)
URL_PASSWORD = re.compile(
    r"(://[^/\s:@]{0,200}:)[^/\s@]{1,200}(?=@)|((?:password|secret|token)=)[^&;\s]+", re.IGNORECASE
)
# Hiding a short everyday value, such as a year, would garble messages.
SHORTEST_POSSIBLE_SECRET = 6
MASK = "***"


class Redactor:
    """Puts `${NAME}` back wherever a value from the environment shows."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}

    def hide(self, value: str, mask: str = MASK) -> None:
        if value.strip():
            self._masks |= dict.fromkeys((value, value.strip(), quote(value), repr(value)[1:-1]), mask)

    def hide_if_secret(self, name: str, value: str) -> None:
        if len(value) >= SHORTEST_POSSIBLE_SECRET or SECRET_NAME.search(name):
            self.hide(value, f"${{{name}}}")

    def __call__(self, text: str) -> str:
        if self._masks:
            longest_first = sorted(self._masks, key=len, reverse=True)
            pattern = "|".join(f"({re.escape(value)})" for value in longest_first)
            text = re.sub(pattern, lambda m: self._masks[longest_first[(m.lastindex or 1) - 1]], text, flags=re.I)
        return URL_PASSWORD.sub(lambda match: f"{match[1] or match[2]}{MASK}", text)

    def hide_written_secrets(self, tree: Any) -> None:
        """Also hide passwords that stand in the configuration itself."""

        def note(path: str, text: str) -> None:
            if is_secret_key(path) and "${" not in text and text.lower() not in ("true", "false"):
                self.hide(text)

        map_text(tree, note)

    def tree(self, tree: Any) -> Any:
        return map_text(tree, lambda _, text: self(text))


def is_secret_key(path: str) -> bool:
    return bool(
        SECRET_NAME.search(".".join(path.rsplit(".", 2)[-2:]) if path.endswith(".key") else path.rpartition(".")[2])
    )
