"""The CustomResourceDefinitions, generated from the models."""

from typing import Any

from pydantic import BaseModel

from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.run_policy import POLICY_KEYS
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_engine.spec.model.targets import ADDRESS, TargetSpec, TargetType
from envelope_engine.spec.options.base import choices_of
from envelope_operator.model.pipeline_status import PipelineStatus
from envelope_operator.model.request_status import RequestStatus
from envelope_operator.model.resources import PIPELINES, REQUESTS, TARGETS, Kind, Object
from envelope_operator.model.target_status import TargetStatus

CONSTRAINTS = ("type", "enum", "minimum", "maximum", "maxLength", "maxItems", "items")
DURATION = r"^([0-9]+(\.[0-9]+)? *[a-z]+ *)+$"
OPEN = {"x-kubernetes-preserve-unknown-fields": True}
# The API server then records one owner for the whole, and not one for each key, which it would rework at every write.
ATOMIC = {"x-kubernetes-map-type": "atomic"}


def definitions() -> list[Object]:
    pipeline_columns = [
        _column("Phase", ".status.phase"),
        _column("Steps", ".status.progress"),
        _column("Checks", ".status.checksPassed"),
        _column("Runtime", ".status.run.runtime"),
        _column("Schedule", ".spec.schedule"),
        _column("Gaps", ".status.gaps"),
        _column("Lag", ".status.stream.lag", type="integer", priority=1),
        _column("Next", ".status.schedule.nextRun", priority=1),
        _column("Run", ".status.run.name", priority=1),
    ]
    target_columns = [
        _column("Type", ".spec.type"),
        _column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        _column("Pipelines", ".status.pipelineCount", type="integer"),
        _column("Last result", ".status.lastResult.status"),
        _column("Last alert", ".status.lastAlert.time", type="date"),
    ]
    request_columns = [
        _column("Pipeline", ".spec.pipelineRef.name"),
        _column("Phase", ".status.phase"),
        _column("Succeeded", ".status.progress"),
    ]
    return [
        _definition(PIPELINES, ["envp", "epl"], _pipeline_spec(), PipelineStatus, pipeline_columns),
        _definition(TARGETS, ["dqt"], _target_spec(), TargetStatus, target_columns),
        _definition(REQUESTS, ["envr"], _request_spec(), RequestStatus, request_columns),
    ]


def _pipeline_spec() -> Object:
    """The keys that take no parameters are typed, so `kubectl apply` refuses a wrong one."""
    schema = _schema(PipelineSpec, written_by_users=True)
    keys, declared = schema["properties"], PipelineSpec.model_json_schema(by_alias=True)["properties"]
    for key in (*POLICY_KEYS, "launcher", "config"):
        exact = declared[key].get("anyOf", [declared[key]])[0]
        keys[key] = {"description": exact.get("description", keys[key]["description"])} | _only(exact, *CONSTRAINTS)
    keys["schedule"]["pattern"] = r"^\s*(@[A-Za-z]+|\S+(\s+\S+){4})\s*$"
    for key in ("retryBackoff", "startupTimeout", "runTimeout", "overdueAfter"):
        keys[key]["pattern"] = DURATION
    keys["steps"] |= ATOMIC
    keys["configFrom"]["required"] = ["name", "key"]
    sources = "[has(self.steps), has(self.config), has(self.configFrom)].filter(given, given).size() <= 1"
    return schema | _rules(
        (sources, "set only one of steps, config and configFrom"),
        ("!has(self.startingDeadlineSeconds) || has(self.schedule)", "startingDeadlineSeconds needs a schedule"),
    )


def _target_spec() -> Object:
    schema: Object = _schema(TargetSpec, written_by_users=True) | {"required": ["type"]}
    keys = schema["properties"]
    types = "|".join(choices_of(TargetType)).replace("-", "[-_]").replace("COLUMNAR", "COLUMN(AR)?")
    keys["type"] = _only(keys["type"], "description") | {
        "type": "string",
        "maxLength": 20,
        "pattern": f"^(?i:{types})$",
    }
    keys["mailingList"] |= {"maxItems": 100, "items": {"type": "string", "pattern": f"^{ADDRESS.pattern}$"}}
    keys["checkList"]["items"] = {"x-kubernetes-int-or-string": True}
    keys["pipelineRef"]["required"] = ["name"]
    is_system = "self.type.upperAscii() == 'SYSTEM'"
    return schema | _rules(
        ("!(has(self.pipelineRef) && has(self.pipelineSelector))", "set only one of pipelineRef and pipelineSelector"),
        (
            f"{is_system} == has(self.checkList)",
            "a SYSTEM target needs a checkList, as ['*'] or [], and no other takes one",
        ),
        (f"{is_system} || !(has(self.mailingList) || has(self.webhook))", "only a SYSTEM target alerts"),
    )


def _request_spec() -> Object:
    schema: Object = _schema(RunRequestSpec, written_by_users=True) | {"required": ["pipelineRef"]}
    keys, declared = schema["properties"], RunRequestSpec.model_json_schema(by_alias=True)["properties"]
    for key in declared.keys() - {"pipelineRef", "parameters"}:
        exact = declared[key].get("anyOf", [declared[key]])[0]
        keys[key] = _only(keys[key], "description") | _only(exact, *CONSTRAINTS)
    keys["pipelineRef"]["properties"]["name"] = {"type": "string", "description": "The pipeline's name."}
    keys["parameters"] = _only(keys["parameters"], "description") | {"type": "object", "additionalProperties": OPEN}
    return schema | _rules(("self == oldSelf", "an EnvelopeRun cannot be edited; create another"))


def _only(node: Object, *keys: str) -> Object:
    return {key: node[key] for key in keys if key in node}


def _rules(*rules: tuple[str, str]) -> Object:
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules]}


def _column(name: str, path: str, **more: object) -> Object:
    return {"name": name, "type": "string", "jsonPath": path} | more


def _definition(kind: Kind, short: list[str], spec: Object, status: type[BaseModel], columns: list[Object]) -> Object:
    status_schema = _schema(status, written_by_users=False) | ATOMIC | {"default": {"observedGeneration": -1}}
    schema = {
        "type": "object",
        "description": spec["description"],
        "required": ["spec"],
        "properties": {"spec": spec, "status": status_schema},
    }
    if kind == PIPELINES:
        schema |= _rules(
            ("!has(self.spec.after) || !(self.metadata.name in self.spec.after)", "after: it names itself")
        )
    last = [
        _column("Age", ".metadata.creationTimestamp", type="date"),
        _column("Message", ".status.message", priority=1),
    ]
    names = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower(), "shortNames": short}
    version = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [*columns, *last],
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Removing a CRD removes every resource of its kind, so it outlives `helm uninstall`.
        "metadata": {"name": f"{kind.plural}.{kind.group}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": names | {"categories": ["envelope"]},
            "versions": [version],
        },
    }


def _schema(model: type[BaseModel], written_by_users: bool) -> Object:
    """A structural schema.

    What users write is described but kept whole: the API server would drop an unknown key without a word, a key may
    be dotted or nested, and any scalar may be a `${name}`. The operator validates it and says what is wrong.
    """
    root = model.model_json_schema(by_alias=True)

    def convert(node: dict[str, Any]) -> Object:
        options = [option for option in node.get("anyOf", []) if option.get("type") != "null"]
        if "$ref" in node or options:
            inner = root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else options[0]
            return convert(inner | {key: value for key, value in node.items() if key == "description"})
        choices = f" One of: {', '.join(node['enum'])}." if "enum" in node and written_by_users else ""
        result: Object = {"description": node["description"] + choices} if "description" in node else {}
        if node.get("type") == "array":
            return result | {"type": "array", "items": convert(node["items"])}
        if node.get("type") == "object":
            properties = {name: convert(child) for name, child in node.get("properties", {}).items()}
            if not written_by_users and isinstance(node.get("additionalProperties"), dict):
                result["additionalProperties"] = convert(node["additionalProperties"])
            return (
                result
                | {"type": "object"}
                | ({"properties": properties} if properties else {})
                | (OPEN if written_by_users else {})
            )
        return result | (OPEN if written_by_users else {"type": node["type"]})

    return convert(root)
