"""Why an alert did not reach a channel."""

from datetime import datetime

TIMEOUT_SECONDS = 20


class DeliveryError(Exception):
    def __init__(self, message: str, is_lasting: bool = False, retry_at: datetime | None = None) -> None:
        """After a lasting refusal, the alert is given up. `retry_at` is how long the receiver asked us to wait."""
        super().__init__(message)
        self.is_lasting, self.retry_at = is_lasting, retry_at
