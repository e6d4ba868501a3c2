"""Reading a driver's report. Whoever may run a pipeline may write one, so it is only ever shown, never obeyed."""

from pydantic import ValidationError

from envelope_engine.core.report import MAX_REPORT_BYTES, REPORT_KEY, RunReport
from envelope_operator.model.resources import Object


def read_report(config_map: Object | None, run: str) -> RunReport | None:
    text = ((config_map or {}).get("data") or {}).get(REPORT_KEY)
    if not text or len(text) > MAX_REPORT_BYTES:
        return None
    try:
        report = RunReport.model_validate_json(text)
    except ValidationError:
        return None
    return report if report.run_id == run else None
