"""The work behind the routes, on batches of texts. It knows nothing of HTTP."""

import dataclasses
from typing import Any

import numpy as np

from npsim.indexing.corpus import Corpus
from npsim.indexing.hits import Hit, Search
from npsim.indexing.index import Index
from npsim.jobs.classify import Verdict, verdicts
from npsim.model.model import Model, side_by_side
from npsim.nn.arrays import Floats
from npsim.retrieval.nearest import scores_every_pair
from npsim.retrieval.shortlist import Shortlist
from npsim.tables.texts import as_records


@dataclasses.dataclass
class Service:
    model: Model
    index: Index | None
    threads: int

    @property
    def dimensions(self) -> int:
        return self.model.ensemble.width * len(self.model.members)

    def embed(self, texts: list[str], settings: None = None) -> list[tuple[Floats, int]]:
        """Each text's vector, and its number of tokens."""
        embedded = self.model.embed(texts, self.threads)
        vectors = side_by_side(embedded.vectors)
        vectors[embedded.texts.keys == 0] = 0
        return list(zip(vectors, embedded.texts.tokens.lengths.tolist(), strict=True))

    def score(self, pairs: list[tuple[str, str]], settings: None = None) -> list[float]:
        """A text that stands in many pairs, as a query does, is encoded once."""
        place: dict[str, int] = {}
        sides = np.array([[place.setdefault(text, len(place)) for text in pair] for pair in pairs])
        left, right = sides.T.copy()
        embedded = self.model.embed(list(place), self.threads)
        raw = self.model.ensemble.compare(embedded, left, embedded, right)
        return self.model.calibrate(raw).tolist()

    def classify(self, texts: list[str], threshold: float | None) -> list[Verdict]:
        return verdicts(self.model, texts, threshold, self.threads)

    def search(self, queries: list[str], wish: Search) -> list[list[Hit]]:
        assert self.index is not None
        return self.index.hits(as_records(queries), wish, False, self.threads)

    def warm_up(self) -> None:
        """Compile every kernel and read every list that a request may need."""
        texts = [
            f"Où est l'order KX-{number}? It is misspeltt, and not here." for number in range(400)
        ]
        self.embed(texts)
        self.score([(texts[0], texts[1])])
        if self.model.categories:
            self.classify(texts, None)
        if self.index is not None:
            self._search_a_stand_in(texts)
            self.index.prepare(self.threads)
            self.search(["where is it"], Search(rank="both"))

    def _search_a_stand_in(self, texts: list[str]) -> None:
        """A small index has no shortlist yet, but it may grow."""
        model, queries = self.model, as_records(["my ordder is not here"])
        fields: Any = {"title": texts, "body": texts}
        corpus = Corpus.of(dataclasses.replace(as_records(texts), text_fields=fields), model)
        order = corpus.order(queries, Search(), self.threads)
        order.scored(np.arange(1), np.arange(2)[None])
        if not scores_every_pair(model.ensemble, np.inf):
            shortlist = Shortlist.of(model.ensemble, corpus.embedded, 1, self.threads)
            order.candidates(shortlist, np.arange(1), 1, self.threads)
        corpus.remove(np.arange(1))
        corpus.settled()
