"""The base of everything that is stored or reported as JSON."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class StoredModel(BaseModel):
    # Unknown keys pass: a later engine may report to an earlier operator.
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True, allow_inf_nan=False
    )
