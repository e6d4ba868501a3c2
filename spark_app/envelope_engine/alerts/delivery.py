"""Sending a run's alert on each of a target's channels, once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from envelope_engine.alerts import mail, webhook
from envelope_engine.alerts.policy import AlertState, Reason, fingerprint, reason_to_alert
from envelope_engine.alerts.smtp import URL_VARIABLE, DeliveryError, Mailer
from envelope_engine.alerts.wording import Wording
from envelope_engine.core.report import RunReport
from envelope_engine.spec.model.targets import Target, TargetSpec

DOMAINS_VARIABLE = "ENVELOPE_SMTP_ALLOWED_DOMAINS"


@dataclass
class Delivery:
    state: AlertState
    # None if no alert was due.
    reason: Reason | None = None
    refused: list[str] = field(default_factory=list)
    # Why a channel is still waiting. The same call with `state` tries that channel again.
    errors: list[str] = field(default_factory=list)


class Alerter:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.domains = environment.get(DOMAINS_VARIABLE, "").lower().replace(",", " ").split()

    def forbidden(self, target: TargetSpec) -> list[str]:
        return [to for to in target.mailing_list if self.domains and to.rpartition("@")[2].lower() not in self.domains]

    def alert(
        self, state: AlertState, report: RunReport, target: Target, namespace: str | None, now: datetime
    ) -> Delivery:
        spec = target.spec
        if not spec.alerts or not (reason := reason_to_alert(state, report, spec, now)):
            return Delivery(state)
        wording, delivery = Wording.of(reason, report, target, namespace, state.since), Delivery(state, reason)
        reached = list(state.reached) if state.run == report.run_id else []
        for channel in ("mail", "webhook"):
            try:
                if channel == "mail" and spec.mailing_list and channel not in reached:
                    delivery.refused = self._mail(wording, report, target)
                if channel == "webhook" and spec.webhook and channel not in reached:
                    webhook.post(spec.webhook, wording, self.environment)
                reached += [channel] * (channel not in reached)
            except DeliveryError as error:
                delivery.errors.append(str(error))
        told = AlertState(failing=fingerprint(report, spec), since=now)
        delivery.state = (
            state.model_copy(update={"run": report.run_id, "reached": reached}) if delivery.errors else told
        )
        return delivery

    def _mail(self, wording: Wording, report: RunReport, target: Target) -> list[str]:
        forbidden = self.forbidden(target.spec)
        recipients = [address for address in target.spec.mailing_list if address not in forbidden]
        if not recipients:
            return forbidden
        try:
            if (mailer := Mailer.from_environment(self.environment)) is None:
                raise DeliveryError(f"{URL_VARIABLE} is not set")
            return forbidden + mailer.send(mail.compose(wording, report, target, mailer.sender, recipients), recipients)
        except DeliveryError as error:
            raise DeliveryError(f"no mail was sent to {', '.join(recipients)}: {error}") from None
