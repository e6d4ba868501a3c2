"""Kinds of value that several components take."""

import codecs
import posixpath
import re
from typing import Annotated

from pydantic import AfterValidator

from envelope_engine.spec.options.base import Model, is_deferred, reading_of

# Every spelling of a store's paths becomes one, which both runtimes read.
S3, GCS, AZURE, HDFS = "s3a://", "gs://", "abfss://", "hdfs://"
SPELLINGS = {"s3": S3, "s3a": S3, "s3n": S3, "gs": GCS, "abfs": AZURE, "abfss": AZURE}
# By the name of Spark's connector.
OBJECT_STORES = {"s3": S3, "gcs": GCS, "azure": AZURE}
REMOTE = (*OBJECT_STORES.values(), HDFS)
REMOTE_SCHEMES = "s3://, gs://, abfss:// or hdfs://"
UNITS = {
    "ns nano nanos nanosecond nanoseconds": 1e-9,
    "us micro micros microsecond microseconds": 1e-6,
    "ms milli millis millisecond milliseconds": 1e-3,
    "s second seconds": 1,
    "m minute minutes": 60,
    "h hour hours": 3600,
    "d day days": 86_400,
}
SECONDS = {"": 1e-3} | {unit: seconds for names, seconds in UNITS.items() for unit in names.split()}


def any_path(path: str) -> str:
    scheme, is_address, rest = path.partition("://")
    if is_address and scheme.lower() in SPELLINGS:
        return _object_path(SPELLINGS[scheme.lower()], rest)
    if remote := re.match(r"hdfs:(?://([^/]*))?(/.*)?$", path, re.IGNORECASE | re.DOTALL):
        if not re.fullmatch(r"[\w.:${}-]*", remote[1] or "") or ":" in (remote[2] or "").partition("$")[0]:
            raise ValueError("expected hdfs://NAMENODE/PATH or hdfs:///PATH; HDFS allows no ':' in a name")
        return HDFS + (remote[1] or "") + posixpath.normpath("/" + (remote[2] or "").lstrip("/"))
    return _local_path(path, f"a local path, a mounted volume, {REMOTE_SCHEMES}")


def _object_path(start: str, rest: str) -> str:
    if start == AZURE:
        # A parameter may stand for any part, or for all.
        bucket = r"[\w${}.-]+@(\w+\.(dfs|blob)\.[\w.-]+|[^/@:]*\$\{[^/@]*)|\$\{[^/@]*"
        form = "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net"
    else:
        bucket, form = r"[\w${][^/@]*", f"{start.replace('s3a', 's3')}BUCKET"
    if not re.match(rf"({bucket})(/|$)", rest) or re.search(r"//|/\.\.?(/|$)", rest):
        raise ValueError(f"expected {form}/PATH, with no password, '//' or '..' in it")
    return start + re.sub(r"^([^/@]+@\w+)\.blob\.", r"\1.dfs.", rest)


def with_base(path: str, base: str | None) -> str:
    """As Hadoop resolves a path with no scheme: an absolute one takes only the base's filesystem."""
    if base is None or not path.strip() or re.match(r"\$\{|~/|[A-Za-z][A-Za-z0-9+.-]+:/", path):
        return any_path(path)
    root, within = re.findall(r"(\w+://[^/]*)(.*)", base, re.DOTALL)[0]
    return any_path(root + posixpath.normpath(posixpath.join(within or "/", path)))


def _remote(path: str) -> str:
    if not (found := any_path(path)).startswith((*REMOTE, "${")):
        raise ValueError(f"expected a path in {REMOTE_SCHEMES}")
    return found


def _local_path(path: str, instead: str = "a local path or a mounted volume") -> str:
    if not path.strip() or "\0" in path:
        raise ValueError("expected a path")
    if uri := re.match(r"file:(?://)?(/.*)", path, re.DOTALL):
        return uri[1]
    if scheme := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/", path):
        raise ValueError(f"'{scheme[1]}:' paths are not supported here; use {instead}")
    return from_home(path)


def from_home(path: str) -> str:
    return posixpath.expanduser(path)


def _character(text: str) -> str:
    if len(text) > 1:
        raise ValueError(f"expected one character, not '{text}'")
    return text


def _separator(text: str) -> str:
    if not text or {"\n", "\r"} & set(text):
        raise ValueError("expected a separator other than a line break")
    # Spark's own spelling of a tab, which single quotes in YAML also produce.
    return "\t" if text == r"\t" else text


def known_encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError:
        raise ValueError(f"unknown encoding '{name}'; common ones are UTF-8, windows-1252 and UTF-16") from None
    return name


def mebibytes(size: str) -> int:
    """As Spark reads a size: with no unit, it is in MiB."""
    number, unit = re.findall(r"([0-9]+)([kmgt]?)", size.lower())[0]
    return max(1, int(number) << 10 * "kmgt".index(unit or "m") >> 10)


def _memory(text: str) -> str:
    if not re.fullmatch(r"[0-9]+([kmgt]b?)?", text, re.IGNORECASE):
        raise ValueError(f"expected a size such as 512m or 4g, not '{text}'")
    return text


def seconds_of(duration: str) -> float:
    """As Typesafe Config reads a duration, and also several parts as in 1h30m."""
    parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]+)?) *([a-z]*) *", duration)
    if (
        "".join(map("".join, parts)) != duration.replace(" ", "")
        or not parts
        or any(unit not in SECONDS for _, unit in parts)
    ):
        raise ValueError(f"expected a duration such as 10s, 5 minutes or a number of milliseconds, not '{duration}'")
    return sum(float(number) * SECONDS[unit] for number, unit in parts)


def _duration(text: str) -> str:
    seconds_of(text)
    return text


def _condition(text: str) -> str:
    from envelope_engine.spec.formats.queries import parse_condition  # The parser is slow to import.

    if not is_deferred(text):
        parse_condition(text)
    return text


Condition = Annotated[str, AfterValidator(_condition)]
Memory = Annotated[str, AfterValidator(_memory)]
Duration = Annotated[str, AfterValidator(_duration)]
LocalPath = Annotated[str, AfterValidator(lambda path: _local_path(path))]
AnyPath = Annotated[str, AfterValidator(lambda path, info: with_base(path, reading_of(info).base))]
RemotePath = Annotated[str, AfterValidator(_remote)]
Character = Annotated[str, AfterValidator(_character)]
Separator = Annotated[str, AfterValidator(_separator)]
Encoding = Annotated[str, AfterValidator(known_encoding)]


def check_formats(options: Model, file_format: str) -> None:
    """Refuse an option that would be ignored. Its description lists its formats, so the reference cannot drift."""
    for name in sorted(options.model_fields_set):
        formats = re.match(r"([a-z, ]+): ", type(options).model_fields[name].description or "")
        if formats and file_format not in formats[1].split(", ") and not is_deferred(file_format):
            options.forbid(f"with format {file_format}", name)
