"""All that a plugin imports. See docs/plugins.md."""

from envelope_engine.context import Context, Translated
from envelope_engine.derivers.base import Deriver
from envelope_engine.destination import Destination
from envelope_engine.errors import RunError
from envelope_engine.events.base import EventHandler
from envelope_engine.events.types import Event, EventType
from envelope_engine.inputs.base import Input, StreamInput
from envelope_engine.outputs.base import Output, Staged
from envelope_engine.outputs.tables import Conflict, Table, TableOutput
from envelope_engine.planners.base import Change, Planner
from envelope_engine.rules.base import DatasetRule, RowRule
from envelope_engine.schemas.base import Schema
from envelope_engine.serializers.base import Serializer
from envelope_engine.spec.model import key
from envelope_engine.spec.options.derivers import DeriverOptions, OneStepOptions
from envelope_engine.spec.options.handlers import HandlerOptions
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.kafka import SerializerOptions
from envelope_engine.spec.options.outputs import OutputOptions, TableOutputOptions
from envelope_engine.spec.options.planners import Mutation, PlannerOptions
from envelope_engine.spec.options.reloading import ConfigLoaderOptions, RepetitionOptions
from envelope_engine.spec.options.rules import RuleOptions
from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.options.tasks import TaskOptions
from envelope_engine.spec.options.time_models import TimeModelOptions
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.spec.options.udfs import UdfOptions
from envelope_engine.spec.reloading import ConfigLoader
from envelope_engine.streaming.repetitions import Repetition
from envelope_engine.tasks.base import Task
from envelope_engine.time_models.base import TimeModel
from envelope_engine.translators.base import Translation, Translator
from envelope_engine.udfs.base import Udf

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
