"""Whether a writer's Protobuf schema agrees with the reader's. A message that does not would decode to wrong values."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from envelope_engine.core.errors import RunError
from envelope_engine.transforms.registries.client import Misfit, Registered, varint

# By full name.
Messages = dict[str, DescriptorProto]
# A registry writes this where it has turned a descriptor into text, and protoc refuses it.
MAP_ENTRY = re.compile(r"option\s+map_entry\s*=\s*true\s*;")
# By a writer's type, the others that read each of its values unchanged.
WIDER = {
    "int32": ("int64",),
    "uint32": ("uint64", "int64"),
    "sint32": ("sint64",),
    "enum": ("int32", "int64"),
    "string": ("bytes",),
}


def indexes_for(writer: Registered, reader: Iterable[FileDescriptorProto], name: str) -> list[bytes]:
    """The ways in which a header can point at the writer's message of that name."""
    files = _files_of(writer)
    places = {own: place for own, place, _ in _within(files[-1].package, files[-1].message_type)}
    short = name.rpartition(".")[2]
    found = [name] if name in places else [own for own in places if own.rpartition(".")[2] == short]
    if len(found) != 1:
        raise Misfit(f"it has no message {name}")
    _compare(_messages(files), _messages(reader), found[0], name, set())
    place = places[found[0]]
    return [b"".join(map(varint, (len(place), *place))), *[b"\0"] * (place == (0,))]


def _within(
    scope: str, messages: Iterable[DescriptorProto], place: tuple[int, ...] = ()
) -> Iterator[tuple[str, tuple[int, ...], DescriptorProto]]:
    for index, message in enumerate(messages):
        name = f"{scope}.{message.name}".lstrip(".")
        yield name, (*place, index), message
        yield from _within(name, message.nested_type, (*place, index))


def _messages(files: Iterable[FileDescriptorProto]) -> Messages:
    found = {name: message for file in files for name, _, message in _within(file.package, file.message_type)}
    for name, message in list(found.items()):
        for field in message.field:
            # Karapace leaves a map as it was written, where protoc makes a message of its entries.
            if kinds := re.fullmatch(r"map<\s*(\S+)\s*,\s*(\S+)\s*>", field.type_name):
                field.type_name, field.label = f"{field.name}Entry", field.LABEL_REPEATED
                parts = [_field(part, n + 1, kinds[n + 1]) for n, part in enumerate(("key", "value"))]
                found[f"{name}.{field.type_name}"] = DescriptorProto(field=parts)
    return found


def _field(name: str, number: int, kind: str) -> FieldDescriptorProto:
    scalar = f"TYPE_{kind.upper()}"
    if kind.islower() and scalar in FieldDescriptorProto.Type.keys():  # noqa: SIM118
        return FieldDescriptorProto(name=name, number=number, type=FieldDescriptorProto.Type.Value(scalar))
    return FieldDescriptorProto(name=name, number=number, type_name=kind)


def _compare(theirs: Messages, ours: Messages, written: str, read: str, seen: set[tuple[str, str]]) -> None:
    seen.add((written, read))
    by_number = {field.number: field for field in theirs[written].field}
    numbers = {field.name: field.number for field in theirs[written].field}
    for field in ours[read].field:
        where = f"its field '{written}.{field.name}'"
        if numbers.get(field.name, field.number) != field.number:
            raise Misfit(f"{where} has the number {numbers[field.name]}, and the reader's has {field.number}")
        if not (given := by_number.get(field.number)):
            continue
        inner = (_message_of(theirs, written, given), _message_of(ours, read, field))
        kind, wanted = _kind(given, inner[0], field), _kind(field, inner[1], given)
        if kind != wanted and wanted not in WIDER.get(kind, ()):
            raise Misfit(f"{where} is {kind}, and the reader's is {wanted}")
        if given.label == given.LABEL_REPEATED != field.label:
            raise Misfit(f"{where} is repeated, and the reader's is not")
        if inner[0] and inner[1] and inner not in seen:
            _compare(theirs, ours, inner[0], inner[1], seen)


def _message_of(messages: Messages, scope: str, field: FieldDescriptorProto) -> str | None:
    """A registry may leave a type's name relative."""
    parts = [] if field.type_name.startswith(".") else scope.split(".")
    names = (".".join([*parts[:n], field.type_name]).lstrip(".") for n in range(len(parts), -1, -1))
    return next((name for name in names if name in messages), None) if field.type_name else None


def _kind(field: FieldDescriptorProto, message: str | None, other: FieldDescriptorProto) -> str:
    """A registry may not say whether a name is a message's or an enum's, and it leaves out the well-known types."""
    if field.HasField("type"):
        return FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    is_same = field.type_name.lstrip(".") == other.type_name.lstrip(".")
    return "message" if message or (is_same and other.type == other.TYPE_MESSAGE) else "enum"


def _files_of(writer: Registered) -> list[FileDescriptorProto]:
    """Its own file is the last."""
    try:
        texts = (*writer.references.values(), writer.text)
        return [FileDescriptorProto.FromString(base64.b64decode(text, validate=True)) for text in texts]
    except (ValueError, DecodeError):
        return _compiled(writer)


def _compiled(writer: Registered) -> list[FileDescriptorProto]:
    """For a registry that gives only text."""
    if not find_spec("grpc_tools"):
        raise RunError("the schema registry gives Protobuf schemas only as text; run: pip install grpcio-tools")
    with tempfile.TemporaryDirectory(prefix="envelope-") as folder:
        # The registry's names for files are mapped, and never become paths.
        texts = {**writer.references, f"schema-{writer.id}.proto": writer.text}
        for number, text in enumerate(texts.values()):
            Path(folder, f"{number}.source").write_text(MAP_ENTRY.sub("", text), encoding="utf-8")
        places = [f"--proto_path={name}={number}.source" for number, name in enumerate(texts)]
        command = ["-m", "grpc_tools.protoc", *places, "--include_imports", "--descriptor_set_out=set", list(texts)[-1]]
        done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RunError(f"the registry's schema {writer.id} does not compile: {done.stderr.strip()[:500]}")
        return list(FileDescriptorSet.FromString(Path(folder, "set").read_bytes()).file)
