"""How the operator was installed."""

from dataclasses import dataclass

SPARK_VERSION = "4.1.4"
DEFAULT_IMAGE = "envelope-engine:0.1.0"
DEFAULT_SERVICE_ACCOUNT = "envelope-driver"


@dataclass(frozen=True)
class Settings:
    engine_image: str = DEFAULT_IMAGE
    service_account: str = DEFAULT_SERVICE_ACCOUNT
    # A driver may create pods and so read every Secret of its namespace. Ours holds the SMTP credentials.
    own_namespace: str | None = None
    # Besides `service_account`. "*" allows any.
    other_accounts: tuple[str, ...] = ()
    # Empty, all.
    namespaces: tuple[str, ...] = ()
    # In each namespace. 0 sets no limit.
    max_runs: int = 0
