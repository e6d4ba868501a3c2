"""Options for reaching a schema registry that has Confluent's REST API."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from envelope_engine.spec.options.base import Count, Model, Name, is_deferred, key
from envelope_engine.spec.options.values import LocalPath


def _url(text: str) -> str:
    if "@" in text:
        raise ValueError("put the login in 'username' and 'password', and not in the URL")
    if not (is_deferred(text) or re.fullmatch(r"https?://[^\s/,?#]+(/[^\s,?#]*)?", text)):
        raise ValueError("expected one URL, such as https://registry.example.com")
    return text.rstrip("/")


class RegistryOptions(Model):
    url: Annotated[str, AfterValidator(_url)] = key(None, "The schema registry's URL.")
    username: Name | None = key(None, "For basic authentication: a user, or an API key.", None)
    password: Name | None = key(None, "Its password, or the key's secret.", None)
    authorities: LocalPath | None = key("ssl.ca.location", "A PEM file of the authorities to trust.", None)
    certificate: LocalPath | None = key("ssl.certificate.location", "A PEM file with a client certificate.", None)
    private_key: LocalPath | None = key("ssl.key.location", "Its unencrypted key, if that is in another file.", None)

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if self.username or self.password:
            self.require("for basic authentication", "username", "password")
        if self.private_key:
            self.require("with 'ssl.key.location'", "certificate")
        if self.url.startswith("http://"):
            self.forbid("with an http:// URL", "authorities", "certificate")
        return self


class ReadingRegistryOptions(RegistryOptions):
    subject: Name | None = key(None, "In place of `schema`: the subject whose schema the messages are read as.", None)
    version: Count | None = key(None, "That schema's version. Unset, the latest when the run starts.", None)

    @model_validator(mode="after")
    def _version_of_a_subject(self) -> Self:
        if self.version:
            self.require("with 'version'", "subject")
        return self


class WritingRegistryOptions(RegistryOptions):
    subject: Name | None = key(None, "The subject of the schema. Unset, `<topic>-value`.", None)
    registers: bool = key("auto.register.schemas", "Add the schema to the subject, if it is not there.", True)
