"""An index: records that have been embedded once, to be searched many times."""

import dataclasses
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.model import storage
from npsim.model.builtin import BUILT_IN, built_in, is_built_in
from npsim.model.model import Model
from npsim.model.thresholds import check_threshold
from npsim.nn.inference import Embedded
from npsim.retrieval.nearest import nearest, scores_every_pair, shortlisted
from npsim.retrieval.shortlist import COMPRESSED_ROWS, Shortlist, can_use_faiss
from npsim.runtime.files import PathLike, Source
from npsim.runtime.threads import thread_count
from npsim.tables.table import plain_value
from npsim.tables.texts import Records
from npsim.text.inputs import as_texts

CANDIDATES_AT_ONCE = 2_000_000  # This bounds the memory that a large k needs.


class Hit(NamedTuple):
    row: int  # in the corpus, from 0
    id: Any  # the corpus's own id, or the row's number from 1
    text: str
    score: float


@dataclass(eq=False, repr=False)
class Index:
    """A corpus embedded by one model. Get one from `model.index`."""

    model: Model
    records: Records
    embedded: Embedded
    shortlist: Shortlist | None = None

    @classmethod
    def of(cls, records: Records, model: Model, threads: int | None = None) -> "Index":
        return cls(model, records, model.embed(records.texts, threads))

    def __len__(self) -> int:
        return len(self.records)

    @property
    def texts(self) -> list[str]:
        return self.records.texts

    @property
    def ids(self) -> Sequence[Any]:
        return self.records.ids

    @property
    def others(self) -> dict[str, list[Any]]:
        """The corpus's other columns, such as an FAQ's answers."""
        return self.records.other_fields

    def search(
        self,
        queries: Source,
        k: int = 10,
        threshold: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        """See `npsim.search`."""
        check_search(k, threshold)
        floor = lowest_score(self.model, threshold)
        hits = list(self.hits(as_texts(queries), k, floor, exact, thread_count(threads)))
        return hits[0] if isinstance(queries, str) else hits

    def hits(
        self, queries: list[str], k: int, floor: float, exact: bool, threads: int
    ) -> Iterator[list[Hit]]:
        """Each query's hits, found for a block of queries at a time."""
        ensemble = self.model.ensemble
        asked = self.model.embed(queries, threads)
        shortlist = None if exact else self._shortlist_for(len(asked), k, threads)
        per_query = min(shortlisted(ensemble, k) if shortlist else k, len(self))
        size = max(1, CANDIDATES_AT_ONCE // max(per_query, 1))
        for first in range(0, len(asked), size):
            block = asked.take(np.arange(first, min(first + size, len(asked))))
            rows, raw = nearest(ensemble, block, self.embedded, k, threads, shortlist)
            scores = self.model.calibrate(raw)
            found = (rows >= 0) & (scores >= floor)
            kept = rows[found].tolist()
            ids = map(plain_value, map(self.ids.__getitem__, kept))
            texts = map(self.texts.__getitem__, kept)
            hits = map(Hit._make, zip(kept, ids, texts, scores[found].tolist(), strict=True))
            for count in found.sum(axis=1).tolist():
                yield list(itertools.islice(hits, count))

    def _shortlist_for(self, queries: int, k: int, threads: int) -> Shortlist | None:
        """A shortlist gains nothing for a small job, or if it would list the whole corpus."""
        ensemble = self.model.ensemble
        if self.shortlist is None and scores_every_pair(ensemble, queries * len(self)):
            return None
        if shortlisted(ensemble, k) >= len(self):
            return None
        return self.shortlist or Shortlist.of(ensemble, self.embedded, queries, threads)

    def prepare(self, threads: int | None) -> None:
        """Build the shortlist now, if the corpus is large enough to gain from one."""
        ensemble = self.model.ensemble
        can_gain = len(self) >= COMPRESSED_ROWS and not scores_every_pair(ensemble, math.inf)
        if can_gain and self.shortlist is None:
            self.shortlist = Shortlist.of(ensemble, self.embedded, math.inf, thread_count(threads))

    def save(self, path: PathLike) -> None:
        ids = list(map(plain_value, self.ids))
        others = {name: list(map(plain_value, cells)) for name, cells in self.others.items()}
        rows = json.dumps([self.texts, ids, others], ensure_ascii=False, default=str)
        tensors = {"rows": storage.text_tensor(rows)}
        tensors |= {f"vectors.{k}": vectors for k, vectors in enumerate(self.embedded.vectors)}
        if self.shortlist:
            tensors |= self.shortlist.tensors()
        record = {
            "model": self.model.fingerprint,
            "text_rules": self.model.vectors.tokenizer.rules,
            "built_in": is_built_in(self.model),
        }
        storage.write(path, "index", record, tensors)


def load_index(path: PathLike, model: Model | None) -> Index:
    """Without a model, take the built-in one that made the index."""
    with storage.read(path, "index") as (record, tensors):
        names = BUILT_IN if record.get("built_in", True) else ()  # An old index does not say.
        candidates = [model] if model else map(built_in, names)
        model = next((each for each in candidates if each.fingerprint == record["model"]), None)
        if model is None:
            raise NpsimError(
                f"{path} was made with another model. Use that model, or index the corpus again."
            )
        if record["text_rules"] != model.vectors.tokenizer.rules:
            # Queries must be read as the corpus was.
            vectors_then = model.vectors.with_rules(record["text_rules"])
            model = dataclasses.replace(model, vectors=vectors_then)
        texts, ids, others = json.loads(storage.tensor_text(tensors["rows"]))
        vectors = [tensors[f"vectors.{k}"] for k in range(len(model.members))]
        if any(y.shape != (len(texts), model.ensemble.width) for y in vectors):
            raise ValueError("its vectors do not fit its texts")
        if any(len(column) != len(texts) for column in (ids, *others.values())):
            raise ValueError("its columns differ in length")
        records = Records(ids, {"text": texts}, others)
        has_shortlist = "shortlist" in tensors and can_use_faiss()
        shortlist = Shortlist.from_tensors(tensors, vectors) if has_shortlist else None
        return Index(model, records, Embedded(model.tokenize(texts), vectors), shortlist)


def check_search(k: int, threshold: Any) -> None:
    if k < 1:
        raise UsageError(f"k must be at least 1, not {k}.")
    if threshold != "auto":
        check_threshold(threshold or 0)


def lowest_score(model: Model, threshold: Any) -> float:
    return model.thresholds.match if threshold == "auto" else check_threshold(threshold or 0)
