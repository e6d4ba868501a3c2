"""Options of user-defined SQL functions. There is no built-in one."""

from envelope_engine.spec.options.base import key
from envelope_engine.spec.options.registry import Options


class UdfOptions(Options):
    """A SQL function from a plugin. The plugin's own options stand beside these keys."""

    kind = "udf"
    type_key = "class"

    type: str = key("class", "The plugin's class path or entry point.")
    name: str = key(None, "The function's name in SQL.", pattern=r"^[A-Za-z_]\w*$")
