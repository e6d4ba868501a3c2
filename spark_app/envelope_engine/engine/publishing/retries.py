"""Deciding, from the outputs' receipts, what another attempt at a run may still publish. All end with one version."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.engine.publishing.lineage import Lineage
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.outputs import Staged
from envelope_engine.sdk.receipts import UNKNOWN, Receipt, digest
from envelope_engine.spec.model.pipeline import Pipeline

CURE = "nothing more was published; see to those outputs, and run again under a new id"


class Retry:
    """What earlier attempts at this run have published. In a first attempt it only hands out receipts."""

    def __init__(self, pipeline: Pipeline, context: Context, lineage: Lineage) -> None:
        self.context, self.lineage = context, lineage
        self._publishes_early = bool(pipeline.graph.after_early_publish())
        self._own = Receipt(
            _stamp(context.attempt.started_at),
            pipeline.date.isoformat(),
            digest(pipeline.name),
            digest(context.run.publish_id or context.run_id),
            digest(pipeline.request),
        )
        # The steps that an earlier attempt has published, and that stay so.
        self.published: dict[str, Receipt] = {}
        # The published steps whose inputs may have changed since.
        self._changed: list[str] = []
        self._is_overtaken = self._has_new = False

    @property
    def is_outdated(self) -> bool:
        """Whether all was published before, and what this attempt has measured is not what the outputs hold."""
        return not self._has_new and (bool(self._changed) or self._is_overtaken)

    def review(self, due: Mapping[str, Staged]) -> None:
        """Gives each its receipt, and raises unless publishing those that remain leaves one version everywhere."""
        effective = {step: staged for step, staged in due.items() if staged.is_lasting}
        may_mix = self._publishes_early or len({staged.joint or step for step, staged in effective.items()}) > 1
        for step, staged in effective.items():
            if staged.keeps_receipts:
                with blaming(step, self.context.session):
                    staged.receipt = replace(self._own, sources=self.lineage.digest_of(step, may_mix))
                    self._note_earlier(step, staged, staged.receipt)
        remaining = {
            step: staged
            for step, staged in effective.items()
            if step not in self.published and (staged.rows != 0 or staged.replaces != "nothing")
        }
        if self.published or self.context.attempt.first_started_at:
            self._refuse_undoing(remaining)
        if remaining and self.published:
            self._settle_changed(due, list(remaining))
        self._has_new |= bool(remaining)

    def _note_earlier(self, step: str, staged: Staged, own: Receipt) -> None:
        if (earlier := staged.earlier()) is None:
            return
        if earlier.date != UNKNOWN and (earlier.date, earlier.parameters) != (own.date, own.parameters):
            what = f"the date {earlier.date}" if earlier.date != own.date else "another time or other parameters"
            raise ConfigError(
                f"--run-id: '{self.context.run_id}' has published {staged.location} for {what}; "
                "to retry that run, pass its --date and parameters, and otherwise use a new id"
            )
        self.published[step] = earlier
        if step not in self._changed and (earlier.sources == UNKNOWN or earlier.sources != own.sources):
            self._changed.append(step)
        self._is_overtaken |= bool(self._later_runs(staged))

    def _later_runs(self, staged: Staged) -> list[Receipt]:
        first = [_stamp(self.context.attempt.first_started_at)] if self.context.attempt.first_started_at else []
        since = min(*first, *(receipt.started_at for receipt in self.published.values()), self._own.started_at)
        return [
            receipt
            for receipt in staged.receipts()
            if receipt.pipeline == self._own.pipeline and receipt.run != self._own.run and receipt.started_at > since
        ]

    def _refuse_undoing(self, remaining: Mapping[str, Staged]) -> None:
        for step, staged in remaining.items():
            if staged.replaces == "nothing":
                continue
            with blaming(step, self.context.session):
                later = self._later_runs(staged)
            if staged.replaces in ("slice", "partitions"):
                later = [receipt for receipt in later if receipt.date == self._own.date]
            if later or (self._is_overtaken and not staged.keeps_receipts):
                done = f"published {_listed(self.published)} but not" if self.published else "did not publish"
                raise RunError(
                    f"an earlier attempt {done} '{step}', and publishing that now could undo a later run's changes "
                    f"to {staged.location}; {CURE}"
                )

    def _settle_changed(self, due: Mapping[str, Staged], remaining: list[str]) -> None:
        reads = self.lineage.reads_output_of
        stuck = [step for step in self._changed if not (step in due and self._is_replaceable(step, due[step]))]
        # A step that reads what the earlier attempt wrote would apply that attempt's changes twice.
        stuck += [w for w in self.published if any(reads(step, w) for step in [*remaining, *self._changed])]
        if stuck:
            raise RunError(
                f"an earlier attempt published {_listed(self.published)} but not {_listed(remaining)}, and the rows "
                f"behind {_listed(stuck)} may have changed since, so finishing would mix two versions; {CURE}"
            )
        for step in self._changed:
            staged, earlier = due[step], self.published.pop(step)
            staged.receipt = replace(staged.receipt or self._own, replacements=earlier.replacements + 1)
        self._changed = []

    def _is_replaceable(self, step: str, staged: Staged) -> bool:
        """An overwrite is, while nothing else has been published there since."""
        since = self.published[step].started_at
        return staged.replaces == "all" and sum(receipt.started_at >= since for receipt in staged.receipts()) == 1


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _listed(steps: Mapping[str, object] | list[str]) -> str:
    return ", ".join(f"'{step}'" for step in list(dict.fromkeys(steps))[:10])
