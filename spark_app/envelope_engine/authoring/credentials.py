"""Taking the passwords out of a configuration that is being converted."""

import re
from typing import Any

from envelope_engine.spec.formats.placeholders import CLOSE, OPEN, reference
from envelope_engine.spec.formats.redaction import SECRET_NAME, URL_PASSWORD, is_secret_key
from envelope_engine.spec.formats.tree import map_text

REFERENCE = re.compile(f"{OPEN}(.*?){CLOSE}")
# In a URL, or in quotes as in Kafka's JAAS settings.
WITHIN_TEXT = re.compile(
    rf"""(?P<quoted>(?:password|secret|token)=")(?:[^"\\]|\\.)+|{URL_PASSWORD.pattern}""", re.IGNORECASE
)


class Credentials:
    def __init__(self) -> None:
        # The environment variables that take their place, each with where its value stood.
        self.keys: dict[str, str] = {}
        # The file's own variables that have become one of those.
        self.renamed: dict[str, str] = {}
        self._by_value: dict[str, str] = {}

    def replace_variable(self, name: str, value: str) -> None:
        self.renamed[name] = self._by_value[value] = self._new_key(name, name)

    def moved_out(self, spec: dict[str, Any]) -> dict[str, Any]:
        variables = spec["parameters"]

        def note(path: str, text: str) -> None:
            """A variable is a password by its name or by its use."""
            in_urls = " ".join(match[0] for match in WITHIN_TEXT.finditer(text))
            used = REFERENCE.findall(text if is_secret_key(path) else in_urls)
            for name in [*used, *filter(SECRET_NAME.search, REFERENCE.findall(text))]:
                if name not in self.renamed:
                    self.replace_variable(name, variables.pop(name, reference(name)))

        map_text(spec | {"parameters": dict(variables)}, note)
        moved: dict[str, Any] = map_text(spec, self._without_passwords)
        return moved

    def _without_passwords(self, path: str, text: str) -> str:
        def moved(value: str, where: str) -> str:
            if REFERENCE.fullmatch(value):
                return value
            if value not in self._by_value:
                self._by_value[value] = self._new_key(where.removeprefix("steps."), where)
            return reference(self._by_value[value])

        def in_url(match: re.Match[str]) -> str:
            start = match["quoted"] or match[2] or match[3]
            return start + moved(match[0].removeprefix(start), f"{path} password")

        text = REFERENCE.sub(lambda match: reference(self.renamed.get(match[1], match[1])), text)
        is_plain = text.strip() and text.lower() not in ("true", "false")
        return moved(text, path) if is_secret_key(path) and is_plain else WITHIN_TEXT.sub(in_url, text)

    def _new_key(self, name: str, where: str) -> str:
        key = re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")
        key = "_" * (not key[:1].isalpha()) + key
        key += f"_{len(self.keys)}" * (key in self.keys)
        self.keys[key] = where
        return key
