"""Kafka's offsets in Spark's checkpoint. Spark takes a topic that joins or leaves them for lost data."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, Literal

from pydantic import ValidationError

from envelope_engine.connectors.kafka.client import Offsets
from envelope_engine.core.errors import RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Location
from envelope_engine.sdk.inputs import SourceProgress


class FormerTopics(StoredModel):
    format_version: Literal[1]
    offsets: dict[str, dict[int, int]]


class _Position:
    """One line of one of Spark's files."""

    def __init__(self, file: Location, line: int) -> None:
        self.file, self.line, self.lines = file, line, file.read_bytes().split(b"\n")
        self.offsets = {} if self.lines[line] == b"-" else from_json(json.loads(self.lines[line]))

    def replace(self, offsets: Offsets) -> None:
        self.lines[self.line] = as_json(offsets).encode()
        self.file.with_name(f".{self.file.name}.crc").remove()
        self.file.write_whole(b"\n".join(self.lines))


def follow_topics(
    progress: SourceProgress, topics: Collection[str], start_of: Callable[[Collection[str]], Offsets]
) -> None:
    """Makes the checkpoint name just these topics. If this is cut short, the next call completes it."""
    if not (positions := _positions(progress)):
        return
    start, end = positions[0].offsets, positions[-1].offsets
    joining = set(topics) - {topic for topic, _ in start}
    if not joining and all(topic in topics for topic, _ in start | end):
        return
    unfinished = {topic for (topic, part), at in end.items() if at != start.get((topic, part)) and topic not in topics}
    if unfinished and progress.may_be_partly_published:
        raise RunError(
            f"the last batch has messages of {', '.join(sorted(unfinished))} that only some outputs may have; "
            "keep that in 'topics' until one more batch is complete"
        )
    former = _remember(progress.own_folder, {place: at for place, at in start.items() if place[0] not in topics})
    joined = {place: at for place, at in former.items() if place[0] in joining}
    if new := joining - {topic for topic, _ in joined}:
        joined |= {place: min(at, end.get(place, at)) for place, at in start_of(new).items()}
    for each in reversed(positions):
        each.replace(joined | {place: at for place, at in each.offsets.items() if place[0] in topics})


def _positions(progress: SourceProgress) -> list[_Position]:
    """Where the next batch starts and, if Spark has planned it, where it ends."""
    if not progress.last_batches:
        return []
    # A batch's file starts with a version and settings, and that of the first offsets with a version.
    found = [_Position(file, 2 + progress.source) for file in progress.last_batches]
    if (first := progress.sparks_folder / "0").exists():
        found.insert(0, _Position(first, 1))
    return [each for each in found if each.offsets][-2 if progress.is_last_pending else -1 :]


def _remember(folder: Location, leaving: Offsets) -> Offsets:
    """Gives the offsets of all topics that have left."""
    file = folder / "topics.json"
    try:
        former = from_json(FormerTopics.model_validate_json(file.read_bytes()).offsets) if file.exists() else {}
    except ValidationError:
        raise RunError(f"{file} is damaged or from a later version") from None
    if leaving:
        file.write_whole(FormerTopics(format_version=1, offsets=_by_topic(former | leaving)).model_dump_json().encode())
    return former | leaving


def _by_topic(offsets: Offsets) -> dict[str, dict[int, int]]:
    by_topic: dict[str, dict[int, int]] = defaultdict(dict)
    for (topic, partition), offset in offsets.items():
        by_topic[topic][partition] = offset
    return by_topic


def as_json(offsets: Offsets) -> str:
    return json.dumps(_by_topic(offsets))


def from_json(by_topic: Any) -> Offsets:
    return {(topic, int(partition)): offset for topic, found in by_topic.items() for partition, offset in found.items()}
