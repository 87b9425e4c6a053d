"""Trained networks at work: no dropout, no gradients, and memory bounded by working in blocks."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats, Ints, Texts, distinct
from npsim.nn.matching import check_alignable
from npsim.nn.network import Network
from npsim.runtime.growing import extended
from npsim.runtime.jit import kernel
from npsim.runtime.threads import one_blas_thread, run_all

BLOCK_TOKENS = 4096  # a block's states should stay in the processor's cache
FEW_TOKENS = 200  # too few for BLAS to start threads, so it need not be held back


@dataclass(slots=True)
class Embedded:
    """Texts, and each member's sentence vectors for them."""

    texts: Texts
    vectors: list[Floats]

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Ints) -> Embedded:
        return Embedded(self.texts.take(rows), [y.take(rows, axis=0) for y in self.vectors])

    def extended(self, more: Embedded) -> Embedded:
        vectors = list(map(extended, self.vectors, more.vectors, strict=True))
        return Embedded(self.texts.extended(more.texts), vectors)


class Member:
    """A network whose weights no longer change, so every token's projection is computed once."""

    def __init__(self, network: Network, table: Floats) -> None:
        self.network, self.table = network, table
        nothing = np.zeros(0, np.int64)
        with one_blas_thread:
            self.projected = network.encoder.project(Batch(table, nothing, nothing))

    def encode(self, texts: Texts, needs_tokens: bool = False) -> Encoded:
        if self.projected is None:
            batch = self.network.look_up(self.table, texts)[0]._replace(needs_tokens=needs_tokens)
        else:
            rows, starts = texts.tokens.values, texts.tokens.starts
            batch = Batch(self.table, rows, starts, needs_tokens, False, None, self.projected)
        return self.network.encode(batch)[0]

    def aligned(self, texts: Texts, sides: Sequence[Ints]) -> Floats:
        return self.network.head.forward(self.encode(texts, True), texts, *sides)[0]

    def sentences(self, texts: Texts, out: Floats | None = None) -> Floats:
        if out is None and len(texts.tokens.values) < FEW_TOKENS:
            return self.encode(texts).sentences
        if out is None:
            out = np.empty((len(texts), self.network.encoder.width), np.float32)
        with one_blas_thread if len(texts.tokens.values) >= FEW_TOKENS else nullcontext():
            for first, last in blocks(texts.tokens.starts, BLOCK_TOKENS):
                out[first:last] = self.encode(texts.cut(first, last)).sentences
        return out


class Ensemble:
    """One or more members, whose raw scores are averaged."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.head = members[0].network.head  # All members have the same kind.
        self.needs_tokens = self.head.needs_tokens
        self.width = members[0].network.encoder.width

    def empty(self, count: int) -> list[Floats]:
        return [np.empty((count, self.width), np.float32) for _ in self.members]

    def embed(self, texts: Texts, out: list[Floats] | None = None) -> Embedded:
        arrays: Sequence[Floats | None] = out or [None for _ in self.members]
        vectors = [
            member.sentences(texts, y) for member, y in zip(self.members, arrays, strict=True)
        ]
        return Embedded(texts, vectors)

    def compare_pairs(self, texts: Texts) -> Floats:
        """Raw scores of text 2p against text 2p + 1."""
        left = np.arange(0, len(texts), 2)
        right = left + 1
        if self.needs_tokens:
            raw = self._align(texts, left, texts, right)
        else:
            raw = self._mean([member.sentences(texts) for member in self.members], left, right)
        return _with_rules(raw, texts.keys, left, texts.keys, right)

    def compare(
        self, a: Embedded, left: Ints, b: Embedded, right: Ints, threads: int = 1
    ) -> Floats:
        """Raw scores of a[left] against b[right]: +inf if equal, -inf if one is unreadable."""
        if self.needs_tokens:
            raw = self._align(a.texts, left, b.texts, right, threads)
        else:  # A head may work on every vector that it gets, so it gets only those of the pairs.
            rows_a, rows_b, *sides = _side_by_side(len(a), left, len(b), right)
            pairs = zip(a.vectors, b.vectors, strict=True)
            both = [_stacked(y_a, rows_a, y_b, rows_b) for y_a, y_b in pairs]
            raw = self._mean(both, *sides)
        return _with_rules(raw, a.texts.keys, left, b.texts.keys, right)

    def _mean(self, vectors: list[Floats], left: Ints, right: Ints) -> Floats:
        no_texts: Any = None
        raws = [
            member.network.head.forward(Encoded(y), no_texts, left, right)[0]
            for member, y in zip(self.members, vectors, strict=True)
        ]
        return raws[0] if len(raws) == 1 else np.mean(raws, axis=0)

    def _align(self, a: Texts, left: Ints, b: Texts, right: Ints, threads: int = 1) -> Floats:
        """Token vectors are too large to keep, so each block of pairs encodes its texts again."""
        starts_a, starts_b = a.tokens.starts, b.tokens.starts
        lengths = starts_a[left + 1] - starts_a[left], starts_b[right + 1] - starts_b[right]
        check_alignable(*lengths)
        raw, starts = np.empty(len(left), np.float32), np.append(0, np.add(*lengths).cumsum())
        with one_blas_thread if starts[-1] >= FEW_TOKENS else nullcontext():
            for first, last in blocks(starts, BLOCK_TOKENS):
                rows_a, rows_b, *sides = _side_by_side(
                    len(a), left[first:last], len(b), right[first:last]
                )
                both = Texts.join([a.take(rows_a), b.take(rows_b)])
                aligned = functools.partial(Member.aligned, texts=both, sides=sides)
                raw[first:last] = np.mean(run_all(aligned, self.members, threads), axis=0)
        return raw


@kernel
def _with_rules(raw: Floats, keys_a: Ints, left: Ints, keys_b: Ints, right: Ints) -> Floats:
    for p in range(len(raw)):
        a, b = keys_a[left[p]], keys_b[right[p]]
        if a == b and a != 0:
            raw[p] = np.inf
        elif a <= 0 or b <= 0:
            raw[p] = -np.inf
    return raw


def _side_by_side(A: int, left: Ints, B: int, right: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """A head reads one array. -> the rows that it needs of A and of B, and each side's places"""
    (rows_a, left), (rows_b, right) = distinct(left, A), distinct(right, B)
    return rows_a, rows_b, left, right + len(rows_a)


def _stacked(y_a: Floats, rows_a: Ints, y_b: Floats, rows_b: Ints) -> Floats:
    both = np.empty((len(rows_a) + len(rows_b), y_a.shape[1]), y_a.dtype)
    y_a.take(rows_a, 0, both[: len(rows_a)], "clip")  # "clip" writes in place, with no buffer
    y_b.take(rows_b, 0, both[len(rows_a) :], "clip")
    return both


def blocks(starts: Ints, size: int) -> Iterator[tuple[int, int]]:
    """Cut runs into blocks of about `size` values. A longer run is a block by itself."""
    first = 0
    while first < len(starts) - 1:
        last = max(first + 1, int(starts.searchsorted(starts[first] + size, "right")) - 1)
        yield first, last
        first = last
