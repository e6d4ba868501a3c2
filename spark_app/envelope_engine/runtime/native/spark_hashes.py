"""Spark's `hash` and `xxhash64`, which are Murmur3 and XXH64, for a batch of rows at once.

Each argument is hashed as its bytes, with the hash so far as the seed. A null changes nothing.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

SEED = 42
P1, P2, P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
P4, P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
# Two threads would spend more time on handing Python's own lock to each other than on hashing.
_one_at_a_time = threading.Lock()


class _Bytes:
    """One column's values, each read from its start onward."""

    def __init__(self, values: Any) -> None:
        if pa.types.is_primitive(values.type):
            width = values.type.byte_width
            ends, data = (values.offset + np.arange(len(values) + 1)) * width, values.buffers()[1]
        else:
            values = values.cast(pa.large_binary())
            _, offsets, data = values.buffers()
            ends = np.frombuffer(offsets, np.int64)[values.offset :][: len(values) + 1]
        self._at, self._end, self._data = ends[:-1].copy(), ends[1:], bytes(data or b"") + bytes(8)
        self.lengths = self._end - self._at

    def blocks(self, kind: str, count: int = 1) -> Iterator[tuple[Any, Any]]:
        """Takes `count` words at a time from the rows that still have as many. Gives those rows, and each word."""
        size = np.dtype(kind).itemsize
        words = np.ndarray((len(self._data) - size + 1,), kind, self._data, strides=(1,))
        turns = (self._end - self._at) // (size * count)
        of_all = turns.min()
        for turn in range(turns.max()):
            rows = slice(None) if turn < of_all else np.flatnonzero(turns > turn)
            yield rows, [words[self._at[rows] + size * (turn * count + each)] for each in range(count)]
        self._at += turns * size * count


def _rotated(words: Any, bits: int) -> Any:
    return (words << bits) | (words >> (8 * words.itemsize - bits))


def _murmur3(values: _Bytes, state: Any) -> Any:
    # Unlike other programs, Spark takes each last byte as a word, with its sign.
    for kind in ("<u4", "i1"):
        for rows, [word] in values.blocks(kind):
            mixed = _rotated(word.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
            state[rows] = _rotated(state[rows] ^ mixed, 13) * 5 + 0xE6546B64
    state ^= values.lengths.astype(np.uint32)
    state = (state ^ (state >> 16)) * 0x85EBCA6B
    state = (state ^ (state >> 13)) * 0xC2B2AE35
    return state ^ (state >> 16)


def _round(lane: Any, word: Any) -> Any:
    return _rotated(lane + word * P2, 31) * P1


def _xxh64(values: _Bytes, seed: Any) -> Any:
    lanes = [seed + P1 + P2, seed + P2, seed.copy(), seed - P1]
    for rows, words in values.blocks("<u8", len(lanes)):
        for lane, word in zip(lanes, words, strict=True):
            lane[rows] = _round(lane[rows], word)
    merged = sum(map(_rotated, lanes, (1, 7, 12, 18)))
    for lane in lanes:
        merged = (merged ^ _round(0, lane)) * P1 + P4
    state = np.where(values.lengths >= 32, merged, seed + P5) + values.lengths.astype(np.uint64)
    for rows, [word] in values.blocks("<u8"):
        state[rows] = _rotated(state[rows] ^ _round(0, word), 27) * P1 + P4
    for rows, [word] in values.blocks("<u4"):
        state[rows] = _rotated(state[rows] ^ (word.astype(np.uint64) * P1), 23) * P2 + P3
    for rows, [word] in values.blocks("u1"):
        state[rows] = _rotated(state[rows] ^ (word.astype(np.uint64) * P5), 11) * P1
    state = (state ^ (state >> 33)) * P2
    state = (state ^ (state >> 29)) * P3
    return state ^ (state >> 32)


def _of_fields(step: Callable[[_Bytes, Any], Any], size: int) -> Callable[[Any], Any]:
    def hashed(rows: Any) -> Any:
        state = np.full(len(rows), SEED, f"u{size}")
        with _one_at_a_time:
            for values in rows.combine_chunks().flatten() if len(rows) else ():
                is_given = values.is_valid().to_numpy(zero_copy_only=False)
                state = np.where(is_given, step(_Bytes(values), state.copy()), state)
        return pa.array(state.view(f"i{size}"))

    return hashed


# By the name in DuckDB, each with its result's type. They take one struct of all the arguments.
HASHES = {"spark_hash": (_of_fields(_murmur3, 4), "INTEGER"), "spark_xxhash64": (_of_fields(_xxh64, 8), "BIGINT")}
