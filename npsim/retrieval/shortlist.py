"""Candidates by Euclidean distance between sentence vectors, from FAISS. The head rescores them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npsim.nn.arrays import Ints
from npsim.nn.inference import Embedded
from npsim.nn.threads import pool

# Measured: below these sizes a step does not repay its set-up.
COMPRESSED_ROWS, COMPRESSED_QUERIES, GROUPED_ROWS = 10_000, 300, 40_000
ROWS_PER_GROUP, SCANNED_GROUPS = 600, 40
ADD_BLOCK = 50_000


class Shortlist:
    """A small corpus is scanned as it is, and a larger one compressed to 2 bits a column."""

    def __init__(self, index: Any) -> None:
        self.index = index
        self._by_key: tuple[Ints, Ints] | None = None

    @classmethod
    def empty(
        cls, corpus: Embedded, queries: float, threads: int, near: bool = False
    ) -> "Shortlist":
        """Shaped for a corpus, but holding none of its rows yet.

        With `near`, only close rows matter. Then the rows are grouped too, and a query scans only
        the nearest groups, which keeps the cost of comparing a file with itself near linear.
        """
        import faiss

        vectors = corpus.vectors[0]
        rows, width = vectors.shape
        if rows < COMPRESSED_ROWS or queries < COMPRESSED_QUERIES or width % 2:
            return cls(faiss.index_factory(width, "IDMap,Flat"))
        groups = rows // ROWS_PER_GROUP if near and rows >= GROUPED_ROWS else 0
        codes = f"PQ{width // 2}x4fs"
        index: Any
        compressed: list[Any]
        if groups:  # the groups' centres are scanned in compressed form too
            index = faiss.index_factory(width, f"IVF{groups}({codes}),{codes}")
            index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = SCANNED_GROUPS, 5, 1
            compressed = [index, faiss.downcast_index(index.quantizer)]
        else:
            index = faiss.index_factory(width, f"IDMap,{codes}")
            compressed = [faiss.downcast_index(index.index)]
        for part in compressed:
            part.pq.cp.niter, part.pq.cp.min_points_per_centroid = 8, 1
        sample = np.random.default_rng(0).choice(
            rows, min(rows, max(4000, 20 * groups)), replace=False
        )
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

    def candidates(self, queries: Embedded, asked: Ints, count: int, threads: int) -> Ints:
        """-> (len(asked), count) rows, padded with -1."""
        if not self.index.ntotal or not len(asked):
            return np.full((len(asked), count), -1)
        return _in_pool(lambda: self.index.search(queries.vectors[0][asked], count)[1], threads)

    def copies(self, queries: Embedded, corpus: Embedded) -> Ints:
        """Each query's own row in the corpus, or -1. Compressed, it looks like a near-copy."""
        if self._by_key is None:
            self._by_key = np.unique(corpus.texts.keys, return_index=True)
        keys, rows = self._by_key
        places = keys.searchsorted(queries.texts.keys).clip(max=len(keys) - 1)
        return np.where(keys[places] == queries.texts.keys, rows[places], -1)

    def to_bytes(self) -> Any:
        import faiss

        return faiss.serialize_index(self.index)

    @classmethod
    def from_bytes(cls, data: Any) -> "Shortlist":
        import faiss

        return cls(faiss.deserialize_index(data))


def _in_pool(work: Callable[[], Any], threads: int) -> Any:
    """OpenMP hangs in a forked child if the thread that forked had used it. Ours never fork."""
    import faiss

    def run() -> Any:
        faiss.omp_set_num_threads(threads)
        return work()

    return pool().submit(run).result()
