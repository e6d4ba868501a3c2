"""The CustomResourceDefinitions, generated from the models."""

from typing import Any

from pydantic import BaseModel

from envelope_engine.spec.pipeline import PipelineSpec
from envelope_engine.spec.targets import TargetSpec
from envelope_operator.resources import PIPELINES, TARGETS, Kind, Object
from envelope_operator.status import PipelineStatus, TargetStatus

OPEN = {"x-kubernetes-preserve-unknown-fields": True}


def definitions() -> list[Object]:
    pipeline_columns = [
        _column("Phase", ".status.phase"),
        _column("Steps", ".status.progress"),
        _column("Checks", ".status.checksPassed"),
        _column("Runtime", ".status.run.runtime"),
        _column("Run", ".status.run.name", priority=1),
    ]
    target_columns = [
        _column("Type", ".spec.type"),
        _column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        _column("Pipelines", ".status.pipelineCount", type="integer"),
        _column("Last result", ".status.lastResult.status"),
        _column("Last alert", ".status.lastAlert.time", type="date"),
    ]
    return [
        _definition(PIPELINES, ["envp", "epl"], PipelineSpec, PipelineStatus, pipeline_columns),
        _definition(TARGETS, ["dqt"], TargetSpec, TargetStatus, target_columns),
    ]


def _column(name: str, path: str, **more: object) -> Object:
    return {"name": name, "type": "string", "jsonPath": path} | more


def _definition(
    kind: Kind, short: list[str], spec: type[BaseModel], status: type[BaseModel], columns: list[Object]
) -> Object:
    status_schema = _schema(status, written_by_users=False) | {"default": {"observedGeneration": -1}}
    schema = {
        "type": "object",
        "description": spec.__doc__,
        "required": ["spec"],
        "properties": {"spec": _schema(spec, written_by_users=True), "status": status_schema},
    }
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
        result = {"description": node["description"] + choices} if "description" in node else {}
        if node.get("type") == "array":
            return result | {"type": "array", "items": convert(node["items"])}
        if node.get("type") == "object":
            properties = {name: convert(child) for name, child in node.get("properties", {}).items()}
            return (
                result
                | {"type": "object"}
                | ({"properties": properties} if properties else {})
                | (OPEN if written_by_users else {})
            )
        return result | (OPEN if written_by_users else {"type": node["type"]})

    return convert(root)
