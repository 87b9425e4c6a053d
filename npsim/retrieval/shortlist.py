"""Candidates by the distance between sentence vectors, from FAISS. The head rescores them."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.inference import Embedded, Ensemble
from npsim.retrieval.unfolding import choose_edges, unfold
from npsim.runtime.threads import pool

# Measured: below these sizes a step does not repay its set-up.
COMPRESSED_ROWS, COMPRESSED_QUERIES, GROUPED_ROWS = 10_000, 300, 40_000
ROWS_PER_GROUP, SCANNED_GROUPS = 600, 40
WIDE = 200  # columns: narrower vectors lose too many neighbours if two columns share a 4-bit code
PIECES_PER_CODE = 8
MOST_CODES = 512  # an ensemble's further members are left out: FAISS adds codes up in 16 bits
ADD_BLOCK = 4096
LISTED_AT_ONCE = 2_000_000


def can_use_faiss() -> bool:
    """On macOS, FAISS and PyTorch each bring an OpenMP runtime, and a second one aborts Python."""
    return sys.platform != "darwin" or "torch" not in sys.modules


class Shortlist:
    """A small corpus is scanned as it is, and a larger one compressed to 4-bit codes."""

    def __init__(self, index: Any, edges: Floats | None = None) -> None:
        self.index, self.edges = index, edges
        self._by_key: tuple[Ints, Ints] | None = None

    @classmethod
    def of(cls, ensemble: Ensemble, corpus: Embedded, queries: float, threads: int) -> Shortlist:
        """For each query's best rows, however far away they are."""
        manhattan = ensemble.head.metric == "l1"
        shortlist = cls._empty(corpus, queries, threads, manhattan=manhattan)
        shortlist.add(corpus, np.arange(len(corpus)), threads)
        return shortlist

    @classmethod
    def for_near_rows(cls, corpus: Embedded, queries: float, threads: int) -> Shortlist:
        """Shaped for a corpus, but holding none of its rows yet.

        A row that is close by one distance is close by any. And a query need scan only the nearest
        groups of rows, which keeps the cost of comparing a file with itself near linear.
        """
        groups = len(corpus) // ROWS_PER_GROUP if len(corpus) >= GROUPED_ROWS else 0
        return cls._empty(corpus, queries, threads, groups=groups)

    @classmethod
    def _empty(
        cls,
        corpus: Embedded,
        queries: float,
        threads: int,
        manhattan: bool = False,
        groups: int = 0,
    ) -> Shortlist:
        import faiss

        rows, member_width = corpus.vectors[0].shape
        per_code = 2 if member_width >= WIDE and member_width % 2 == 0 else 1
        members = min(len(corpus.vectors), max(1, MOST_CODES * per_code // member_width))
        width = members * member_width
        fewest_rows = COMPRESSED_ROWS // 4 if manhattan else COMPRESSED_ROWS  # BLAS has no L1
        if rows < fewest_rows or queries < COMPRESSED_QUERIES:
            metric = faiss.METRIC_L1 if manhattan else faiss.METRIC_L2
            return cls(faiss.index_factory(width, "IDMap,Flat", metric))
        size = min(rows, max(4000, 20 * groups))
        sample = _joined(corpus, np.random.default_rng(0).choice(rows, size, replace=False), width)
        edges = choose_edges(sample, PIECES_PER_CODE // per_code) if manhattan else None
        sample = sample if edges is None else unfold(sample, edges)
        index = _compressed(sample.shape[1], width // per_code, groups)
        _in_pool(lambda: index.train(sample), threads)
        return cls(index, edges)

    def _points(self, texts: Embedded, rows: Ints) -> Floats:
        if self.edges is None:
            return _joined(texts, rows, self.index.d)
        return unfold(_joined(texts, rows, len(self.edges)), self.edges)

    def add(self, corpus: Embedded, rows: Ints, threads: int) -> None:
        def add_blocks() -> None:
            for block in np.split(rows, range(ADD_BLOCK, len(rows), ADD_BLOCK)):
                self.index.add_with_ids(self._points(corpus, block), block)

        rows = rows[corpus.texts.keys[rows] != 0]
        _in_pool(add_blocks, threads)

    def candidates(self, queries: Embedded, asked: Ints, count: int, threads: int) -> Ints:
        """-> (len(asked), count) rows, padded with -1."""
        if not self.index.ntotal or not len(asked):
            return np.full((len(asked), count), -1)
        return _in_pool(lambda: self.index.search(self._points(queries, asked), count)[1], threads)

    def candidates_among(
        self, allowed: Ints, queries: Embedded, asked: Ints, count: int, threads: int
    ) -> Ints:
        """The same, of the rows that are `allowed`. A query lists more until it has enough."""
        found = np.full((len(asked), count), -1)
        waiting = np.arange(len(asked))
        depth = int(1.25 * count * len(allowed) / np.count_nonzero(allowed))
        while len(waiting):
            depth = max(count, min(depth, self.index.ntotal))
            for block in np.array_split(waiting, 1 + len(waiting) * depth // LISTED_AT_ONCE):
                rows = self.candidates(queries, asked[block], depth, threads)
                is_wanted = (rows >= 0) & allowed[rows]
                wanted_first = np.argsort(~is_wanted, axis=1, kind="stable")[:, :count]
                found[block] = np.take_along_axis(np.where(is_wanted, rows, -1), wanted_first, 1)
            if depth >= self.index.ntotal:
                break
            waiting = waiting[found[waiting, -1] < 0]
            depth *= 4
        return found

    def copies(self, queries: Embedded, corpus: Embedded) -> Ints:
        """The corpus's exact copy of each query, or -1. The codes cannot tell it from near ones."""
        if self._by_key is None:
            self._by_key = np.unique(corpus.texts.keys, return_index=True)
        keys, rows = self._by_key
        places = keys.searchsorted(queries.texts.keys).clip(max=len(keys) - 1)
        return np.where(keys[places] == queries.texts.keys, rows[places], -1)


def _joined(texts: Embedded, rows: Ints, width: int) -> Floats:
    """The vectors of as many members as fill `width` columns, side by side."""
    return np.hstack([y[rows] for y in texts.vectors[: width // texts.vectors[0].shape[1]]])


def _compressed(width: int, codes: int, groups: int) -> Any:
    """An untrained FAISS index of `codes` 4-bit codes a row."""
    import faiss

    scan = f"PQ{codes}x4fs"
    index: Any
    quantized: list[Any]
    if groups:  # the groups' centres are scanned in compressed form too
        index = faiss.index_factory(width, f"IVF{groups}({scan}),{scan}")
        index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = SCANNED_GROUPS, 5, 1
        quantized = [index, faiss.downcast_index(index.quantizer)]
    else:
        index = faiss.index_factory(width, f"IDMap,{scan}")
        quantized = [faiss.downcast_index(index.index)]
    for part in quantized:
        part.pq.cp.niter, part.pq.cp.min_points_per_centroid = 8, 1
    return index


def _in_pool(work: Callable[[], Any], threads: int) -> Any:
    """OpenMP hangs in a forked child if the forking thread has used it, so another thread does."""
    import faiss

    def run() -> Any:
        faiss.omp_set_num_threads(threads)
        return work()

    return pool().submit(run).result()
