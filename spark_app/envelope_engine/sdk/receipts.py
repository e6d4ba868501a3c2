"""What a batch run leaves with each publish, in the same commit. It is all that a retry knows of earlier attempts."""

import hashlib
from dataclasses import astuple, dataclass, fields

UNKNOWN = "?"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Receipt:
    # In ISO 8601 and UTC, and first, so that receipts sort by time as text.
    started_at: str = ""
    date: str = UNKNOWN
    # Digests, since names and values may be long or private.
    pipeline: str = UNKNOWN
    run: str = UNKNOWN
    parameters: str = UNKNOWN
    sources: str = UNKNOWN
    # How often the run has replaced this publish of its own.
    replacements: int = 0

    def __str__(self) -> str:
        return " ".join(map(str, astuple(self)))

    @classmethod
    def read(cls, text: str | None) -> "Receipt":
        """A publish that has none gives one that knows nothing."""
        parts = (text or "").split()
        if len(parts) != len(fields(cls)) or not parts[-1].isdecimal():
            return cls()
        return cls(*parts[:-1], replacements=int(parts[-1]))  # type: ignore[arg-type, misc]
