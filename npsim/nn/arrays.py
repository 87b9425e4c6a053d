"""The shapes in which a batch travels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npsim.runtime.growing import extended
from npsim.runtime.jit import kernel

Floats = NDArray[Any]  # These are float32 in training, and float64 in a check of gradients.
Ints = NDArray[Any]  # These are always int64, so that each kernel compiles once.
Tensors = dict[str, NDArray[Any]]  # These are the named arrays of a file.


@dataclass(slots=True)
class Ragged:
    """Runs of unequal length, with no padding: run k is values[starts[k]:starts[k+1]]."""

    values: Ints
    starts: Ints

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def take(self, runs: Ints) -> Ragged:
        return Ragged(*_take_runs(self.values, self.starts, runs))

    def cut(self, first: int, last: int) -> Ragged:
        starts = self.starts[first : last + 1]
        return Ragged(self.values[starts[0] : starts[-1]], starts - starts[0])

    def extended(self, more: Ragged) -> Ragged:
        starts = extended(self.starts, more.starts[1:] + len(self.values))
        return Ragged(extended(self.values, more.values), starts)

    @staticmethod
    def join(parts: list[Ragged]) -> Ragged:
        lengths = np.concatenate([[0], *(part.lengths for part in parts)])
        return Ragged(np.concatenate([part.values for part in parts]), lengths.cumsum())


@dataclass(slots=True)
class Texts:
    """B texts as numbers. Each has at least one token; a blank one has a placeholder."""

    tokens: Ragged  # each token's row in the vector table
    # (B,) Equal texts have equal keys. A blank text has 0. A key is negative if the vectors lack
    # half of the text's tokens, which makes it look like any other such text.
    keys: Ints
    letters: Ragged | None = None  # the spelling, for heads that match tokens

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, texts: Ints) -> Texts:
        letters = self.letters and self.letters.take(texts)
        return Texts(self.tokens.take(texts), self.keys[texts], letters)

    def cut(self, first: int, last: int) -> Texts:
        letters = self.letters and self.letters.cut(first, last)
        return Texts(self.tokens.cut(first, last), self.keys[first:last], letters)

    def extended(self, more: Texts) -> Texts:
        letters = self.letters.extended(more.letters) if self.letters and more.letters else None
        keys = extended(self.keys, more.keys)
        return Texts(
            self.tokens.extended(more.tokens), keys, letters or self.letters or more.letters
        )

    @staticmethod
    def join(parts: list[Texts]) -> Texts:
        if len(parts) == 1:
            return parts[0]
        letters = [part.letters for part in parts if part.letters]
        return Texts(
            Ragged.join([part.tokens for part in parts]),
            np.concatenate([part.keys for part in parts]),
            Ragged.join(letters) if letters else None,
        )


class Batch(NamedTuple):
    """An encoder's input. Token n is x[rows[n]]; text b is tokens starts[b] to starts[b+1]."""

    x: Floats  # (V, D)
    rows: Ints  # (N,)
    starts: Ints  # (B + 1,)
    # The rest are hints that save work. An encoder that ignores them is still right.
    needs_tokens: bool = True  # False: the head reads sentence vectors only
    needs_dx: bool = True  # False: the table is frozen
    kept: Ints | None = None  # dropout has zeroed every column of x but these
    projected: Any = None  # `Encoder.project(x)`, where it is known in advance


class Encoded(NamedTuple):
    """An encoder's output, or the gradient of that output."""

    sentences: Floats  # (B, K)
    tokens: Any = None  # (N, K), or None where the head does not read them

    def cut(self, texts: slice, tokens: slice) -> Encoded:
        return Encoded(self.sentences[texts], self.tokens[tokens])

    @staticmethod
    def join(parts: list[Encoded]) -> Encoded:
        if len(parts) == 1:
            return parts[0]
        tokens = None if parts[0].tokens is None else joined([part.tokens for part in parts])
        return Encoded(joined([part.sentences for part in parts]), tokens)

    def split(self, like: list[Encoded]) -> list[Encoded]:
        """Undo `join(like)`."""
        if len(like) == 1:
            return [self]
        sentences = _split_like(self.sentences, [part.sentences for part in like])
        if self.tokens is None:
            return list(map(Encoded, sentences))
        tokens = _split_like(self.tokens, [part.tokens for part in like])
        return list(map(Encoded, sentences, tokens, strict=True))


def joined(arrays: list[Floats]) -> Floats:
    """Concatenate, but do not copy a lone array."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _split_like(array: Floats, parts: list[Floats]) -> list[Floats]:
    ends = np.cumsum([len(part) for part in parts])
    return np.split(array, ends[:-1])


def interleaved(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """first[0], second[0], first[1], second[1] and so on"""
    both = [""] * (2 * len(first))
    both[0::2], both[1::2] = first, second
    return both


@kernel
def _take_runs(values: Ints, starts: Ints, runs: Ints) -> tuple[Ints, Ints]:
    new_starts = np.zeros(len(runs) + 1, np.int64)
    for k, run in enumerate(runs):
        new_starts[k + 1] = new_starts[k] + starts[run + 1] - starts[run]
    new_values = np.empty(new_starts[-1], values.dtype)
    for k, run in enumerate(runs):
        source, target = values[starts[run] : starts[run + 1]], new_values[new_starts[k] :]
        for j in range(len(source)):
            target[j] = source[j]
    return new_values, new_starts


@kernel
def distinct(ids: Ints, limit: int) -> tuple[Ints, Ints]:
    """The ids that occur, and each id's place among them, without sorting. All ids < limit."""
    found, places = np.empty_like(ids), np.empty_like(ids)
    place_of = np.empty(limit, np.int64)  # touched only at `ids`, so a large table costs nothing
    for id_ in ids:
        place_of[id_] = -1
    count = 0
    for n, id_ in enumerate(ids):
        if place_of[id_] < 0:
            place_of[id_], found[count] = count, id_
            count += 1
        places[n] = place_of[id_]
    return found[:count], places
