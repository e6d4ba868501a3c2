"""What a target may have to tell of a pipeline: a run's outcome, or a trouble's start or end. Pure."""

from dataclasses import dataclass, replace
from datetime import datetime

from envelope_engine.alerts.policy import AlertState, judge
from envelope_engine.alerts.wording import Wording
from envelope_engine.core.report import RunReport
from envelope_engine.spec.model.targets import Target
from envelope_operator.model.commands import commands_for
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus, Trouble
from envelope_operator.model.status import moment
from envelope_operator.model.target_status import Place

SUMMARIES = {
    "Invalid": ("the pipeline is invalid, and does not run", "the pipeline is valid again"),
    "Missing": ("it waits for something that does not exist", "what it waited for is no longer missing"),
    "Missed": ("it missed a tick", "it no longer misses ticks"),
    "Overdue": ("it is overdue", "it is no longer overdue"),
}


@dataclass(frozen=True)
class RunNews:
    run: RunStatus
    # None for a run of which there is nothing to tell.
    report: RunReport | None

    def is_new_at(self, place: Place) -> bool:
        return self.run.finish_number is None or self.run.finish_number > place.runs_seen

    def for_people_at(
        self, place: Place, target: Target, namespace: str, now: datetime
    ) -> tuple[Wording | None, Place]:
        """What they must hear, if anything, and where they are then."""
        run, before = self.run, place.told or AlertState()
        after = Place(runs_seen=run.finish_number or place.runs_seen, news_seen=place.news_seen, told=place.told)
        if self.report is None or not target.spec.alerts:
            return None, after
        # By the run's end, so that a channel that hears late gets the same alerts.
        time = moment(run.finished_at) if run.finished_at else now
        report = self.report.model_copy(update={"date": None if run.is_stream else moment(run.logical_time).date()})
        reason, told = judge(before, report, target.spec, moment(run.logical_time), time)
        after.told = told if told != before else place.told
        if reason is None:
            return None, after
        wording = Wording.of(reason, report, target, namespace, before.since)
        if run.phase in ("Succeeded", "Running"):
            return wording, after
        commands = commands_for(namespace, target.pipeline, run)
        verbatim = {"The end of its log": run.log_tail} if run.log_tail else {}
        verbatim["To see more"] = f"{commands['describe']}\n{commands['log']}"
        verbatim[f"To run it again, for {run.logical_time}" if run.tick or run.request else "To run it again"] = (
            commands["runAgain"]
        )
        return replace(wording, verbatim=verbatim), after


@dataclass(frozen=True)
class TroubleNews:
    number: int
    trouble: Trouble
    status: PipelineStatus

    def is_new_at(self, place: Place) -> bool:
        return self.number > place.news_seen

    def for_people_at(self, place: Place, target: Target, namespace: str, _: datetime) -> tuple[Wording | None, Place]:
        trouble, after = self.trouble, Place(runs_seen=place.runs_seen, news_seen=self.number, told=place.told)
        if not target.spec.alerts:
            return None, after
        is_over = self.number == trouble.end_number
        text = f"From {trouble.since} to {trouble.ended_at}: {trouble.message}" if is_over else trouble.message
        text += f" Gaps that remain: {self.status.gaps}." if is_over and self.status.gaps else ""
        reason, key = trouble.kind.lower() + " ended" * is_over, f"{self.status.origin}/{self.number}"
        wording = Wording.of_news(target, namespace, key, reason, SUMMARIES[trouble.kind][is_over], text, is_over)
        return replace(
            wording, verbatim={"To see more": f"kubectl -n {namespace} describe envp {target.pipeline}"}
        ), after


Item = RunNews | TroubleNews


def trouble_news(status: PipelineStatus) -> list[TroubleNews]:
    news = [
        TroubleNews(number, trouble, status)
        for trouble in status.troubles
        for number in (trouble.number, trouble.end_number)
        if number
    ]
    return sorted(news, key=lambda each: each.number)
