"""Telling one target's channels what has happened to one pipeline, in order, and each channel at its own pace."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from envelope_engine.alerts.delivery import WEBHOOK, Alerter, Delivery, channels_of
from envelope_engine.alerts.errors import DeliveryError
from envelope_engine.alerts.wording import Wording
from envelope_engine.spec.model.targets import Target
from envelope_operator.kube import metrics
from envelope_operator.model.notices import Notice
from envelope_operator.model.status import MAX_MESSAGE, moment, timestamp
from envelope_operator.model.target_status import Alert, Backlog, Binding, Place
from envelope_operator.target.news import Item


@dataclass
class Sending:
    """One pass over a target."""

    alerter: Alerter
    namespace: str
    now: datetime
    notices: list[Notice] = field(default_factory=list)
    # Channels that have failed in this pass. Trying each again for every pipeline could take minutes.
    _down: dict[str, DeliveryError] = field(default_factory=dict)

    def bring_up_to_date(self, binding: Binding, target: Target, items: Sequence[Item]) -> None:
        listed = channels_of(target.spec)
        for backlog in binding.backlogs:
            backlog.channels = [channel for channel in backlog.channels if channel in listed]
        behind = [backlog for backlog in binding.backlogs if backlog.channels]
        current = [channel for channel in listed if not any(channel in each.channels for each in behind)]
        waits = [each for each in behind if each.retry_at and moment(each.retry_at) > self.now]
        binding.backlogs, binding.pending_alert = waits, binding.pending_alert if waits else None
        self._tell(binding, binding, current, target, items)
        for backlog in (each for each in behind if each not in waits):
            self._tell(binding, backlog, backlog.channels, target, items)

    def _tell(self, binding: Binding, place: Place, channels: list[str], target: Target, items: Sequence[Item]) -> None:
        """A channel that cannot take an alert stays behind at it, so that no later one overtakes it."""
        for item in (item for item in items if item.is_new_at(place)):
            wording, after = item.for_people_at(place, target, self.namespace, self.now)
            # Version 0.1.0 noted the channels that a waiting alert had reached.
            reached = place.told.reached if place.told and wording and place.told.run == wording.run else []
            due = [each for each in channels if (each if each == WEBHOOK else "mail") not in reached]
            if wording and due:
                delivery = self._send(wording, target, due)
                self._record(binding, place, wording, delivery, due)
                channels = [channel for channel in channels if channel not in delivery.waiting]
            place.runs_seen, place.news_seen, place.told = after.runs_seen, after.news_seen, after.told

    def _send(self, wording: Wording, target: Target, channels: list[str]) -> Delivery:
        delivery = self.alerter.send(wording, target, [channel for channel in channels if channel not in self._down])
        self._down |= delivery.waiting
        delivery.waiting = {channel: self._down[channel] for channel in channels if channel in self._down}
        return delivery

    def _record(self, binding: Binding, place: Place, wording: Wording, delivery: Delivery, due: list[str]) -> None:
        alert = Alert(pipeline=binding.name, run=wording.run, reason=wording.reason, refused=list(delivery.refused))
        by_time: dict[datetime | None, list[str]] = {}
        for channel, error in delivery.waiting.items():
            by_time.setdefault(error.retry_at, []).append(channel)
        for time, channels in by_time.items():
            here = place.model_dump(include={"runs_seen", "news_seen", "told"})
            binding.backlogs.append(Backlog(channels=channels, retry_at=_rounded_up(time) if time else None, **here))
        if delivery.waiting:
            waiting = [channel for channel in delivery.waiting if channel != WEBHOOK]
            error_text = "; ".join(delivery.errors)[:MAX_MESSAGE]
            binding.pending_alert = binding.pending_alert or alert.model_copy(
                update={"recipients": waiting, "error": error_text}
            )
        if done := [channel for channel in due if channel not in delivery.waiting]:
            alert.time, alert.recipients = timestamp(self.now), [channel for channel in done if channel != WEBHOOK]
            binding.last_alert = alert
            metrics.ALERTS.labels(self.namespace, alert.reason).inc()
            text = "; ".join(
                [f"Sent the alert about {alert.run or binding.name} ({alert.reason})", *delivery.refused.values()]
            )
            key = f"{wording.id}/{done[0]}/{int(self.now.timestamp())}"
            self.notices.append(Notice(key, "AlertSent", text, self.now, is_warning=bool(delivery.refused)))


def _rounded_up(time: datetime) -> str:
    return timestamp(datetime.fromtimestamp(int(time.timestamp()) + 1, time.tzinfo))
