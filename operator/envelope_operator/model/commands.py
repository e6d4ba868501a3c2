"""The commands that a failure's status and mail offer."""

import json
import shlex

from envelope_operator.model.pipeline_status import RunStatus
from envelope_operator.model.resources import ATTEMPT_LABEL, REQUESTS, RUN_NOW_ANNOTATION, Object


def commands_for(namespace: str, pipeline: str, run: RunStatus) -> dict[str, str]:
    kubectl = f"kubectl -n {namespace}"
    again = f'{kubectl} annotate envp {pipeline} {RUN_NOW_ANNOTATION}="$(date +%s)" --overwrite'
    if run.tick or run.request:
        spec: Object = {"pipelineRef": {"name": pipeline}, "date": run.logical_time}
        request = {
            "apiVersion": REQUESTS.api_version,
            "kind": REQUESTS.name,
            "metadata": {"generateName": f"{pipeline[:50].rstrip('-.')}-"},
            "spec": spec | ({"parameters": run.parameters} if run.parameters else {}),
        }
        again = f"echo {shlex.quote(json.dumps(request, separators=(',', ':')))} | {kubectl} create -f -"
    return {
        "describe": f"{kubectl} describe envp {pipeline}",
        "log": f"{kubectl} logs -l {ATTEMPT_LABEL}={run.attempt_name} --tail=-1",
        "runAgain": again,
    }
