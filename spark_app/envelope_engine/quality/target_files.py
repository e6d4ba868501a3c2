"""Writing a target's results file."""

from pathlib import Path
from uuid import uuid4

from envelope_engine.alerts.results import checks_csv
from envelope_engine.errors import RunError
from envelope_engine.events.report import RunReport
from envelope_engine.spec.targets import Target


def write_target(target: Target, report: RunReport) -> Path | None:
    if target.spec.config is None or target.folder is None:
        return None
    suffix = f"-{report.run_id}" if target.spec.config.savemode == "append" else ""
    path = Path(target.folder, f"{target.file_stem}{suffix}.{target.spec.config.file_format}")
    # Readers never see half a file.
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(checks_csv(report, target.spec).encode())
        partial.replace(path)
    except OSError as error:
        raise RunError(f"target '{target.name}': cannot write {path}: {error.strerror}") from None
    return path
