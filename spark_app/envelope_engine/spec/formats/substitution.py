"""Where `${name}` takes its value from: the environment, then the file, then parameters.

In a manifest, a parameter of the command line sets the environment's variable of that name aside.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import nearest
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.placeholders import fill, fill_at, marking_blanks, sql_parameters
from envelope_engine.spec.formats.redaction import SECRET_NAME, Redactor, is_secret_key
from envelope_engine.spec.formats.tree import Tree, as_text, flatten, map_text

CLIENTS_SECRETS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_SAS_TOKEN",
    "PGPASSWORD",
    "ENVELOPE_SMTP_URL",
    "ENVELOPE_MAVEN_MIRROR",
)


class Layers:
    def __init__(
        self,
        environment: Mapping[str, str] | None,
        declared: Mapping[str, str | None],
        parameters: Mapping[str, Any],
        redactor: Redactor,
        loaded: Tree | None = None,
        is_tentative: bool = False,
        given: Collection[str] = (),
        is_for_old_tool: bool = False,
        computed: Callable[[str], str | None] = lambda _: None,
        spares_logins: bool = False,
    ) -> None:
        """`environment` is None for the operator, which cannot know the driver's.

        `declared` holds `spec.spark.env`, with None for a value that comes from a Secret or the like. `loaded` is
        what a config loader gave, and comes first. With `is_tentative`, that is yet to come. `computed` gives the
        value of a name that is an expression.
        """
        self.loaded = flatten(loaded or {})
        self.is_tentative = is_tentative
        self.is_for_old_tool = is_for_old_tool
        self._before_the_environment = () if is_for_old_tool else given
        self.environment, self.computed = environment, computed
        self.declared = declared
        self.parameters = parameters
        self.redactor = redactor
        self.referenced: set[str] = set()
        self.shadowed: dict[str, str] = {}
        self._spares_logins = spares_logins
        # By key, the name of a login that has no value.
        self.spared: dict[str, str] = {}
        for name, value in declared.items():
            if value is None and environment and name in environment:
                redactor.hide(environment[name], f"${{{name}}}")
            elif value and SECRET_NAME.search(name):
                redactor.hide(value, f"${{{name}}}")
        # Clients take these by themselves, with no reference in the file.
        for name in CLIENTS_SECRETS:
            redactor.hide_if_secret(name, (environment or {}).get(name, ""))

    @property
    def is_complete(self) -> bool:
        return self.environment is not None and not self.is_tentative

    def from_environment(self, name: str) -> str | None:
        if (computed := self.computed(name)) is not None:
            return computed
        self.referenced.add(name)
        if isinstance(loaded := as_text(self.loaded.get(name)), str):
            return loaded
        if name in self._before_the_environment:
            return None
        value = (self.environment or {}).get(name, self.declared.get(name))
        if value is None and name in self.declared and not self.is_complete:
            value = f"${{{name}}}"
        elif value is not None and value != self.declared.get(name):
            self.redactor.hide_if_secret(name, value)
        if value is not None and name in self.parameters:
            self.shadowed[name] = "the environment variable of that name"
        return value

    def values_used(self) -> list[str]:
        sources = (self.loaded, self.environment or {}, self.declared, self.parameters)
        return [str(source[name]) for source in sources for name in self.referenced if source.get(name)]

    def left_open(self, name: str, place: str) -> str:
        """What stands for a name that has no value yet."""
        if self.is_complete:
            raise ConfigError(f"{place}: {self.missing(name)}")
        return f"${{{name}}}"

    def may_spare(self, name: str, path: str) -> bool:
        is_login = bool(SECRET_NAME.search(name)) or is_secret_key(path) or path.endswith("username")
        return self._spares_logins and is_login and bool(re.search(r"\.(?:input|output)\.", path))

    def missing(self, name: str) -> str:
        if match := nearest(name, self.parameters):
            return f"${{{name}}} has no value; did you mean '{match}'?"
        return f"${{{name}}} has no value; pass -p {name}=VALUE, or set it in the file or the environment"


class Substitution:
    """Replaces `${name}` in every string of a manifest."""

    def __init__(self, layers: Layers, document: Tree, literal_parameters: Collection[str]) -> None:
        """The values of `literal_parameters`, those of the command line, are never searched for `${...}`."""
        self.layers = layers
        self.file = flatten(document)
        self.literal_parameters = literal_parameters
        self.resolved: dict[str, str | None] = {}
        self.resolving: list[str] = []
        self.characters = 0

    def apply(self, tree: Any, path: str) -> Any:
        return self.apply_to_step(tree, path, (), open_ended=False)

    def apply_to_step(self, tree: Any, path: str, loop_parameters: Collection[str], open_ended: bool) -> Any:
        """Loop and SQL parameters are left for later. With `open_ended`, so is every name without a value."""
        for_the_query = sql_parameters(tree)

        def change(at: str, text: str) -> str:
            if "${" not in text:
                return text

            def lookup(name: str) -> str | None:
                if name in loop_parameters or (name in for_the_query and at.endswith("query.literal")):
                    return None
                if self.layers.may_spare(name, at) and self.value_of(name) is None:
                    self.layers.spared[at] = name
                    return None
                return self.value_of(name) if open_ended else self._required(name)

            try:
                return fill_at(at, text, lookup)
            except ConfigError as error:
                raise error.within(at) from None

        return map_text(tree, change, path)

    def value_of(self, name: str) -> str | None:
        if name not in self.resolved:
            if name in self.resolving or len(self.resolving) > limits.MAX_DEPTH:
                raise ConfigError(f"${{{name}}} refers to itself, or through more than {limits.MAX_DEPTH} others")
            self.resolving.append(name)
            try:
                self.resolved[name] = self._find(name)
            finally:
                self.resolving.pop()
        self.characters += len(self.resolved[name] or "")
        if self.characters > limits.MAX_EXPANDED_CHARACTERS:
            raise limits.too_large()
        return self.resolved[name]

    def _find(self, name: str) -> str | None:
        if (value := self.layers.from_environment(name)) is not None:
            return value
        if name in self.file and name in self.layers.parameters:
            self.layers.shadowed[name] = "the key of that name in the file"
        elif name in self.literal_parameters and isinstance(self.layers.parameters[name], str):
            return str(self.layers.parameters[name])
        value = as_text(self.file.get(name, self.layers.parameters.get(name)))
        if isinstance(value, list):
            raise ConfigError(f"${{{name}}} is a list, which cannot stand in text")
        return None if value is None else fill(value, self._required, marking_blanks)

    def _required(self, name: str) -> str | None:
        value = self.value_of(name)
        if value is None and self.layers.is_complete:
            raise ConfigError(self.layers.missing(name))
        return value
