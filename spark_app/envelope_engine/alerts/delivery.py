"""Sending an alert. Each recipient, and the webhook, is a channel that succeeds or fails on its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from envelope_engine.alerts import mail, webhook
from envelope_engine.alerts.errors import DeliveryError
from envelope_engine.alerts.smtp import URL_VARIABLE, Mailer
from envelope_engine.alerts.wording import Wording
from envelope_engine.core.report import now
from envelope_engine.spec.model.targets import Target, TargetSpec, Webhook

DOMAINS_VARIABLE = "ENVELOPE_SMTP_ALLOWED_DOMAINS"
WEBHOOK = "webhook"


def channels_of(target: TargetSpec) -> list[str]:
    return [*dict.fromkeys(target.mailing_list), *[WEBHOOK] * bool(target.webhook)]


@dataclass
class Delivery:
    # The channels that will never take it, each with a sentence that says so.
    refused: dict[str, str] = field(default_factory=dict)
    # Those that may take it later.
    waiting: dict[str, DeliveryError] = field(default_factory=dict)

    @property
    def errors(self) -> list[str]:
        """Why channels wait."""
        by_cause = defaultdict[str, list[str]](list)
        for channel, error in self.waiting.items():
            by_cause[str(error)].append(channel)
        return [
            cause if channels == [WEBHOOK] else f"no mail was sent to {', '.join(channels)}: {cause}"
            for cause, channels in by_cause.items()
        ]


class Alerter:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.domains = environment.get(DOMAINS_VARIABLE, "").lower().replace(",", " ").split()
        # By name, a webhook's latest request to wait. It holds for all the targets that share it.
        self._pauses: dict[str, DeliveryError] = {}

    def forbidden(self, target: TargetSpec) -> list[str]:
        return [to for to in target.mailing_list if self.domains and to.rpartition("@")[2].lower() not in self.domains]

    def send(self, wording: Wording, target: Target, channels: Sequence[str]) -> Delivery:
        forbidden = self.forbidden(target.spec)
        failures = {to: DeliveryError("its domain is not allowed", True) for to in channels if to in forbidden}
        if recipients := [to for to in channels if to != WEBHOOK and to not in forbidden]:
            failures |= self._mail(wording, target, recipients)
        if WEBHOOK in channels and target.spec.webhook and (error := self._post(target.spec.webhook, wording)):
            failures[WEBHOOK] = error
        delivery = Delivery()
        for channel, error in failures.items():
            if not error.is_lasting:
                delivery.waiting[channel] = error
            else:
                refusal = "" if channel == WEBHOOK else f"the mail to {channel} was refused: "
                delivery.refused[channel] = f"{refusal}{error}"
        return delivery

    def _mail(self, wording: Wording, target: Target, recipients: Sequence[str]) -> dict[str, DeliveryError]:
        forbidden = self.forbidden(target.spec)
        listed = [to for to in target.spec.mailing_list if to not in forbidden]
        try:
            if (mailer := Mailer.from_environment(self.environment)) is None:
                raise DeliveryError(f"{URL_VARIABLE} is not set")
            return mailer.send(mail.compose(wording, target, mailer.sender, listed), recipients)
        except DeliveryError as error:
            return dict.fromkeys(recipients, error)

    def _post(self, hook: Webhook, wording: Wording) -> DeliveryError | None:
        if (pause := self._pauses.get(hook.name)) and pause.retry_at and now() < pause.retry_at:
            return pause
        try:
            webhook.post(hook, wording, self.environment)
        except DeliveryError as error:
            self._pauses[hook.name] = error
            return error
        return None
