"""Candidates by Euclidean distance between sentence vectors, from FAISS. The head rescores them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.inference import Embedded
from npsim.nn.threads import pool

FLAT_ROWS = 20_000  # a smaller corpus is scanned whole, in float32
FLAT_QUERIES = 2000  # and so is any corpus for so few queries, since compressing it would not pay
ROWS_PER_LIST = 400
ADD_BLOCK = 50_000


class Shortlist:
    """Large corpora are grouped into lists and compressed, and a query scans the nearest lists.

    `probes` is the share of the lists scanned, and `extra` the candidates beyond those wanted.
    """

    def __init__(self, index: Any) -> None:
        self.index = index

    @classmethod
    def empty(cls, corpus: Embedded, queries: float, threads: int) -> "Shortlist":
        """Shaped for a corpus, but holding none of its rows yet."""
        import faiss

        vectors = corpus.vectors[0]
        rows, width = vectors.shape
        if rows < FLAT_ROWS or queries < FLAT_QUERIES or width % 2:
            return cls(faiss.index_factory(width, "IDMap,Flat"))
        lists = rows // ROWS_PER_LIST
        index = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4fs")
        index.cp.niter, index.cp.min_points_per_centroid = 6, 1
        index.pq.cp.niter, index.pq.cp.max_points_per_centroid = 8, 128
        sample = np.random.default_rng(0).choice(rows, min(rows, 40 * lists), replace=False)
        _in_pool(lambda: index.train(vectors[sample]), threads)
        return cls(index)

    @classmethod
    def of(cls, corpus: Embedded, queries: float, threads: int) -> "Shortlist":
        shortlist = cls.empty(corpus, queries, threads)
        for first in range(0, len(corpus), ADD_BLOCK):
            shortlist.add(corpus, np.arange(first, min(first + ADD_BLOCK, len(corpus))), threads)
        return shortlist

    def add(self, corpus: Embedded, rows: Ints, threads: int) -> None:
        rows = rows[corpus.texts.keys[rows] != 0]
        _in_pool(lambda: self.index.add_with_ids(corpus.vectors[0][rows], rows), threads)

    def candidates(
        self, queries: Embedded, asked: Ints, count: int, threads: int, lists: int | None = None
    ) -> Ints:
        """-> (len(asked), count) rows, padded with -1. `lists` is how many to scan."""
        import faiss

        options = None
        if hasattr(self.index, "nlist"):
            options = faiss.SearchParametersIVF(nprobe=lists or math.ceil(0.5 * self.index.nlist))
        vectors: Floats = queries.vectors[0][asked]
        return _in_pool(lambda: self.index.search(vectors, count, params=options)[1], threads)

    def to_bytes(self) -> Any:
        import faiss

        return faiss.serialize_index(self.index)

    @classmethod
    def from_bytes(cls, data: Any) -> "Shortlist":
        import faiss

        return cls(faiss.deserialize_index(data))


def _in_pool(work: Callable[[], Any], threads: int) -> Any:
    """FAISS's OpenMP hangs in a forked child if the thread that forked had used it. Ours never fork."""
    import faiss

    def run() -> Any:
        faiss.omp_set_num_threads(threads)
        return work()

    return pool().submit(run).result()
