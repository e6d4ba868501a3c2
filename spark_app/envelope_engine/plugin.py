"""All that a plugin imports. See docs/plugins.md."""

from envelope_engine.core.errors import RunError
from envelope_engine.core.events import Event, EventType
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.sdk.destination import Destination
from envelope_engine.sdk.event_handlers import EventHandler
from envelope_engine.sdk.inputs import Input, StreamInput
from envelope_engine.sdk.outputs import Output, Staged
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.sdk.repetitions import Repetition
from envelope_engine.sdk.rules import DatasetRule, RowRule
from envelope_engine.sdk.schemas import Schema
from envelope_engine.sdk.serializers import Serializer
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.sdk.tables import Conflict, Table
from envelope_engine.sdk.tasks import Task
from envelope_engine.sdk.time_models import TimeModel
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.sdk.udfs import Udf
from envelope_engine.spec.loading.config_loader import ConfigLoader
from envelope_engine.spec.options.base import key
from envelope_engine.spec.options.derivers import DeriverOptions, OneStepOptions
from envelope_engine.spec.options.handlers import HandlerOptions
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.outputs import OutputOptions, TableOutputOptions
from envelope_engine.spec.options.planners import Mutation, PlannerOptions
from envelope_engine.spec.options.reloading import ConfigLoaderOptions, RepetitionOptions
from envelope_engine.spec.options.rules import RuleOptions
from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.options.serializers import SerializerOptions
from envelope_engine.spec.options.tasks import TaskOptions
from envelope_engine.spec.options.time_models import TimeModelOptions
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.spec.options.udfs import UdfOptions

__all__ = [
    "Change",
    "ConfigLoader",
    "ConfigLoaderOptions",
    "Conflict",
    "Context",
    "DatasetRule",
    "Deriver",
    "DeriverOptions",
    "Destination",
    "Event",
    "EventHandler",
    "EventType",
    "HandlerOptions",
    "Input",
    "InputOptions",
    "Mutation",
    "OneStepOptions",
    "Output",
    "OutputOptions",
    "Planner",
    "PlannerOptions",
    "Repetition",
    "RepetitionOptions",
    "RowRule",
    "RuleOptions",
    "RunError",
    "Schema",
    "SchemaOptions",
    "Serializer",
    "SerializerOptions",
    "Staged",
    "StreamInput",
    "Table",
    "TableOutput",
    "TableOutputOptions",
    "Task",
    "TaskOptions",
    "TimeModel",
    "TimeModelOptions",
    "Translated",
    "Translation",
    "Translator",
    "TranslatorOptions",
    "Udf",
    "UdfOptions",
    "key",
]
