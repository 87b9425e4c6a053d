"""A model: all that it takes to turn texts into vectors and scores."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import numpy as np

from npsim.errors import UsageError
from npsim.model import storage
from npsim.model.calibration import IDENTITY
from npsim.model.categories import Categories
from npsim.model.thresholds import UNTRAINED_THRESHOLDS, Thresholds
from npsim.nn.arrays import Floats, Ints, Tensors, Texts, interleaved
from npsim.nn.inference import Embedded, Ensemble, Member
from npsim.nn.network import Network
from npsim.nn.spec import ModelSpec
from npsim.runtime.files import PathLike
from npsim.runtime.threads import run_all, thread_count
from npsim.text.inputs import as_texts
from npsim.text.vectors import Vectors, coverage

CHUNK = 8192  # A thread tokenises at most this many texts at a time.
THREAD_TEXTS = 1500  # Fewer texts than this do not repay a thread.

Seed = int | tuple[int, ...]


class Trained(NamedTuple):
    """A network, and the rows of the vector table that its training changed."""

    network: Network
    rows: Ints  # ascending
    values: Floats

    def table(self, vectors: Vectors, rows: Ints | None = None) -> Floats:
        """This member's table in float32, or a copy of some of its rows."""
        if rows is None:
            table = vectors.table.astype(np.float32, copy=len(self.rows) > 0)
            table[self.rows] = self.values
            return table
        table = vectors.table[rows].astype(np.float32, copy=False)
        tuned = np.isin(rows, self.rows)
        table[tuned] = self.values[self.rows.searchsorted(rows[tuned])]
        return table

    def updated(self, network: Network, rows: Ints, values: Floats) -> Trained:
        """This member after more training, which has changed these rows."""
        all_rows, first = np.unique(np.concatenate([rows, self.rows]), return_index=True)
        return Trained(network, all_rows, np.concatenate([values, self.values])[first])

    def with_head(self, spec: ModelSpec, vectors: Vectors, seed: Seed) -> Trained:
        """A copy of this member's encoder, under a new head unless `spec` names its own."""
        network = Trained.fresh(spec, vectors, seed).network
        network.encoder.load_values(self.network.encoder.named_values())
        if type(network.head) is type(self.network.head):
            network.head.load_values(self.network.head.named_values())
        return self._replace(network=network)

    @staticmethod
    def fresh(spec: ModelSpec, vectors: Vectors, seed: Seed = 0) -> Trained:
        D = vectors.table.shape[1]
        network = Network(D, spec, np.random.default_rng(seed))
        return Trained(network, np.zeros(0, np.int64), np.zeros((0, D), np.float32))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """It never changes, so threads can share it. `npsim.Model` adds the jobs to it."""

    spec: ModelSpec
    vectors: Vectors
    members: list[Trained]
    calibration: Floats = field(default_factory=IDENTITY.copy)  # (2, K): raw values, their scores
    thresholds: Thresholds = UNTRAINED_THRESHOLDS
    label_range: tuple[float, float] | None = None
    provenance: dict[str, Any] = field(default_factory=dict)  # This tells how it was made.
    word_weight: float = 1.0  # A search multiplies the usual weight of words by this.
    categories: Categories | None = None
    matcher: dict[str, Any] = field(default_factory=dict)  # `match --save` keeps its rule here.
    history: list[dict[str, Any]] = field(default_factory=list)  # This is not saved.
    saved_to: PathLike | None = None  # This is where `train` put it.

    def __repr__(self) -> str:
        return (
            f"Model(encoder={self.spec.encoder!r}, head={self.spec.head!r}, "
            f"vectors={self.vectors.name!r}, members={len(self.members)})"
        )

    def fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, item.name) for item in dataclasses.fields(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """The cached ensemble is large, so it is left out."""
        return type(self), self.fields()

    def encode(self, texts: Iterable[str] | str, threads: int | None = None) -> Floats:
        """One float32 row per text, zero for a blank one. A single string gives a single vector."""
        strings = as_texts(texts)
        vectors = self.ensemble.empty(len(strings))

        def work(first: int, last: int) -> None:
            tokenised = self.vectors.tokenizer(strings[first:last])
            for y in self.ensemble.embed(tokenised, [y[first:last] for y in vectors]).vectors:
                y[tokenised.keys == 0] = 0

        _in_threads(work, len(strings), threads)
        joined = side_by_side(vectors)
        return joined[0] if isinstance(texts, str) else joined

    @overload
    def score(self, texts_a: str, texts_b: str, threads: int | None = None) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def score(
        self, texts_a: Iterable[str], texts_b: Iterable[str], threads: int | None = None
    ) -> Floats: ...
    def score(self, texts_a: Any, texts_b: Any, threads: int | None = None) -> Any:
        """The similarity of each pair, in 0..1. A single string is paired with every other text."""
        if isinstance(texts_a, str) and isinstance(texts_b, str):
            raw = self.ensemble.compare_pairs(self.tokenize([texts_a, texts_b]))
            return float(self.calibrate(raw)[0])
        return self.calibrate(self.raw(texts_a, texts_b, threads))

    def raw(self, texts_a: Any, texts_b: Any, threads: int | None = None) -> Floats:
        """The heads' mean output: +inf for equal texts, and -inf if one is blank or unknown."""
        a, b = as_texts(texts_a), as_texts(texts_b)
        if isinstance(texts_a, str):
            a = a * len(b)
        elif isinstance(texts_b, str):
            b = b * len(a)
        if len(a) != len(b):
            raise UsageError(f"Cannot pair {len(a):,} texts with {len(b):,}.")

        def work(first: int, last: int) -> Floats:
            both = interleaved(a[first:last], b[first:last])
            return self.ensemble.compare_pairs(self.tokenize(both))

        return np.concatenate(_in_threads(work, len(a), threads, texts_each=2))

    def calibrate(self, raw: Floats) -> Floats:
        """The one place that makes a score. The table runs from 0 to 1, so it clips too."""
        return np.interp(raw, self.calibration[0], self.calibration[1]).astype(np.float32)

    def tokenize(self, texts: Sequence[str]) -> Texts:
        return self.vectors.tokenizer.in_chunks(texts, self.members[0].network.head.needs_tokens)

    def unknown_words(self, texts: Sequence[str]) -> list[str]:
        """The words that have no vector, the commonest first."""
        return coverage(self.vectors, texts).unknown

    def embed(self, texts: Sequence[str], threads: int | None = None) -> Embedded:
        """Texts made ready for `ensemble.compare`, to be compared many times."""
        vectors = self.ensemble.empty(len(texts))

        def work(first: int, last: int) -> Texts:
            out = [y[first:last] for y in vectors]
            return self.ensemble.embed(self.tokenize(texts[first:last]), out).texts

        return Embedded(Texts.join(_in_threads(work, len(texts), threads)), vectors)

    @property
    def is_trained(self) -> bool:
        """Whether it has weights of its own, and not only those of a built-in model."""
        return self.has_weights and not self.origin

    @property
    def origin(self) -> str | None:
        """The built-in model whose weights these are, unchanged."""
        return self.provenance.get("built_in")

    @property
    def has_weights(self) -> bool:
        return any(member.network.parameters() or len(member.rows) for member in self.members)

    @functools.cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble([Member(m.network, m.table(self.vectors)) for m in self.members])

    @functools.cached_property
    def fingerprint(self) -> int:
        """A number that is equal for models that embed alike.

        Saved indexes hold it, so the way in which it is computed must stay as it is.
        """
        not_in_the_weights = ("encoder", "head", "curve", "pooling", "skip_connections")
        choices = {name: getattr(self.spec, name) for name in not_in_the_weights}
        return storage.checksum(choices, self.tensors())

    def tensors(self) -> Tensors:
        """The table, the tokeniser and every weight, by the names that they have in a file."""
        tensors = {
            "table": self.vectors.table,
            "tokenizer": storage.text_tensor(self.vectors.tokenizer.definition),
        }
        for k, member in enumerate(self.members):
            tensors |= {f"{k}.rows": member.rows, f"{k}.values": member.values}
            tensors |= {
                f"{k}.{name}": value for name, value in member.network.named_values().items()
            }
        return tensors


def side_by_side(vectors: list[Floats]) -> Floats:
    """The members' vectors as one. If each has length 1, so has this."""
    return vectors[0] if len(vectors) == 1 else np.hstack(vectors) / len(vectors) ** 0.5


def _in_threads[Result](
    work: Callable[[int, int], Result], count: int, threads: int | None, texts_each: int = 1
) -> list[Result]:
    """`work(first, last)` on equal spans of `count` items, as many for each thread."""
    texts = count * texts_each
    if texts < 2 * THREAD_TEXTS:
        return [work(0, count)]
    threads = min(thread_count(threads), texts // THREAD_TEXTS)
    spans = threads * math.ceil(texts / (CHUNK * threads))
    ends = [count * k // spans for k in range(spans + 1)]
    return run_all(lambda span: work(*span), list(itertools.pairwise(ends)), threads)
