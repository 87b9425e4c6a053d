"""A model: all that it takes to turn texts into vectors and scores."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from npsim import storage
from npsim.calibration import IDENTITY
from npsim.errors import NpsimError, UsageError
from npsim.files import PathLike
from npsim.nn.arrays import Floats, Ints, Texts
from npsim.nn.inference import Embedded, Ensemble, Member
from npsim.nn.network import Network
from npsim.nn.registry import ENCODERS, HEADS
from npsim.nn.threads import run_all, thread_count
from npsim.settings import UNTRAINED, Settings
from npsim.text.inputs import as_texts
from npsim.text.tokenizers import TOKENIZERS
from npsim.text.vectors import Vectors, coverage, default_vectors
from npsim.thresholds import UNTRAINED_THRESHOLDS, Thresholds

if TYPE_CHECKING:
    from npsim.explanation import Explanation
    from npsim.retrieval.dedupe import Duplicates
    from npsim.retrieval.search import Hit, Index

CHUNK = 8192  # the most texts that a thread tokenises at a time
THREAD_TEXTS = 1500  # the fewest that repay a thread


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

    @staticmethod
    def fresh(settings: Settings, vectors: Vectors, seed: Any = 0) -> "Trained":
        D = vectors.table.shape[1]
        network = Network(D, settings, np.random.default_rng(seed))
        return Trained(network, np.zeros(0, np.int64), np.zeros((0, D), np.float32))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Get one from `npsim.train` or `npsim.load`. It never changes, so threads can share it."""

    settings: Settings
    vectors: Vectors
    members: list[Trained]
    calibration: Floats = field(default_factory=IDENTITY.copy)  # (2, K): raw values, their scores
    thresholds: Thresholds = UNTRAINED_THRESHOLDS
    label_range: tuple[float, float] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)  # by epoch; it is not saved
    saved_to: PathLike | None = None  # where `train` put it

    def __repr__(self) -> str:
        return (
            f"Model(encoder={self.settings.encoder!r}, head={self.settings.head!r}, "
            f"vectors={self.vectors.name!r}, members={len(self.members)})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self, item.name) for item in dataclasses.fields(self))

    def encode(self, texts: Iterable[str] | str, threads: int | None = None) -> Floats:
        """One float32 row per text, zero for a blank one. A single string gives a single vector."""
        strings = as_texts(texts)
        vectors = self.ensemble.empty(len(strings))

        def work(first: int, last: int) -> None:
            tokenised = self.vectors.tokenizer(strings[first:last])
            for y in self.ensemble.embed(tokenised, [y[first:last] for y in vectors]).vectors:
                y[tokenised.keys == 0] = 0

        _in_chunks(work, len(strings), threads)
        joined = vectors[0] if len(vectors) == 1 else np.hstack(vectors) * len(vectors) ** -0.5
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
        """The heads' mean output before calibration: +inf for equal texts, -inf for a blank one."""
        a, b = as_texts(texts_a), as_texts(texts_b)
        a, b = (
            (a * len(b) if isinstance(texts_a, str) else a),
            (b * len(a) if isinstance(texts_b, str) else b),
        )
        if len(a) != len(b):
            raise UsageError(f"Cannot pair {len(a):,} texts with {len(b):,}.")

        def work(first: int, last: int) -> Floats:
            both = [""] * (2 * (last - first))
            both[0::2], both[1::2] = a[first:last], b[first:last]
            return self.ensemble.compare_pairs(self.tokenize(both))

        return np.concatenate(_in_chunks(work, len(a), threads, weight=2))

    def calibrate(self, raw: Floats) -> Floats:
        """The one place that makes a score. The table runs from 0 to 1, so it clips too."""
        return np.interp(raw, self.calibration[0], self.calibration[1]).astype(np.float32)

    def tokenize(self, texts: Sequence[str]) -> Texts:
        return self.vectors.tokenizer(texts, self.members[0].network.head.needs_tokens)

    def unknown_words(self, texts: Sequence[str]) -> list[str]:
        """The words that have no vector, the commonest first."""
        return coverage(self.vectors, texts).unknown

    def embed(self, texts: Sequence[str], threads: int | None = None) -> Embedded:
        """Texts made ready for `ensemble.compare`, to be compared many times."""
        vectors = self.ensemble.empty(len(texts))

        def work(first: int, last: int) -> Texts:
            out = [y[first:last] for y in vectors]
            return self.ensemble.embed(self.tokenize(texts[first:last]), out).texts

        return Embedded(Texts.join(_in_chunks(work, len(texts), threads)), vectors)

    @property
    def is_trained(self) -> bool:
        return any(member.network.parameters() or len(member.rows) for member in self.members)

    @functools.cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble([Member(m.network, m.table(self.vectors)) for m in self.members])

    def index(self, corpus: Any, **options: Any) -> "Index":
        """See `npsim.index`."""
        from npsim.retrieval.search import index

        return index(corpus, self, **options)

    def search(
        self, queries: Any, corpus: Any, k: int = 10, **options: Any
    ) -> "list[Hit] | list[list[Hit]]":
        """See `npsim.search`."""
        from npsim.retrieval.search import search

        return search(queries, corpus, self, k, **options)

    def dedupe(self, texts: Any, **options: Any) -> "Duplicates":
        """See `npsim.dedupe`."""
        from npsim.retrieval.dedupe import dedupe

        return dedupe(texts, self, **options)

    def explain(self, a: str, b: str) -> "Explanation":
        """See `npsim.explain`."""
        from npsim.explanation import explain

        return explain(a, b, self)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which needs no other."""
        storage.write(path, "model", *self._stored())

    @functools.cached_property
    def fingerprint(self) -> int:
        """Equal for models that embed alike. Indexes store it, so it must never change its ways."""
        tensors = {
            name: array for name, array in self._stored()[1].items() if name != "calibration"
        }
        weightless = ("encoder", "head", "curve", "pooling", "skip_connections")
        return storage.checksum(
            {name: getattr(self.settings, name) for name in weightless}, tensors
        )

    def _stored(self) -> tuple[dict[str, Any], storage.Tensors]:
        record = {
            "settings": dataclasses.asdict(self.settings),
            "vectors": self.vectors.name,
            "tokenizer": self.vectors.tokenizer.kind,
            "text_rules": self.vectors.tokenizer.rules,
            "label_range": self.label_range,
            "thresholds": self.thresholds._asdict(),
        }
        tensors = {
            "table": self.vectors.table,
            "tokenizer": storage.text_tensor(self.vectors.tokenizer.definition),
            "calibration": self.calibration,
        }
        for k, member in enumerate(self.members):
            tensors |= {f"{k}.rows": member.rows, f"{k}.values": member.values}
            tensors |= {f"{k}.{name}": p.value for name, p in member.network.parameters().items()}
        return record, tensors


def _in_chunks(
    work: Callable[[int, int], Any], count: int, threads: int | None, weight: int = 1
) -> list[Any]:
    if count * weight < 2 * THREAD_TEXTS:
        return [work(0, count)]
    threads = min(thread_count(threads), count * weight // THREAD_TEXTS)
    chunks = threads * -(-count * weight // (CHUNK * threads))
    return run_all(
        lambda k: work(count * k // chunks, count * (k + 1) // chunks), range(chunks), threads
    )


def untrained(vectors: Vectors) -> Model:
    """The cosine of the mean token vectors."""
    return Model(UNTRAINED, vectors, [Trained.fresh(UNTRAINED, vectors)])


def as_model(model: "Model | PathLike | None") -> Model:
    return model if isinstance(model, Model) else load(model)


def load(path: PathLike | None = None) -> Model:
    """Open a saved model. Without a path, give the untrained default."""
    if path is None:
        return untrained(default_vectors())
    with storage.read(path, "model") as (record, tensors):
        for kind, table in (("encoder", ENCODERS), ("head", HEADS)):
            if (name := record["settings"][kind]) not in table:
                raise NpsimError(
                    f"{path} uses the {kind} {name!r}, which is not built in. "
                    f"Call npsim.register_{kind}({name!r}, ...) before loading it."
                )
        if not all(np.isfinite(tensors[name]).all() for name in tensors.keys() - {"table"}):
            raise ValueError("a weight is not finite")
        known = {field.name for field in dataclasses.fields(Settings)}
        if unknown := sorted(record["settings"].keys() - known):
            raise NpsimError(
                f"{path} has the setting {unknown[0]}, which this npsim does not know. "
                "Upgrade npsim."
            )
        settings = Settings(**record["settings"])
        definition = storage.tensor_text(tensors["tokenizer"])
        tokenizer = TOKENIZERS[record["tokenizer"]](definition, record["text_rules"])
        vectors = Vectors(record["vectors"], tokenizer, tensors["table"])
        # The kernels check no bounds, so every row number must be checked here.
        if vectors.table.ndim != 2 or len(vectors.table) <= max(tokenizer.vocabulary().values()):
            raise ValueError("the table lacks rows")
        members = [
            _member(settings, vectors, tensors, k, record["format"])
            for k in range(settings.ensemble)
        ]
        label_range = record["label_range"] and tuple(record["label_range"])
        thresholds = Thresholds(**record["thresholds"])
        calibration = tensors["calibration"].reshape(2, -1)
        return Model(settings, vectors, members, calibration, thresholds, label_range)


def _member(
    settings: Settings, vectors: Vectors, tensors: storage.Tensors, k: int, format: int
) -> Trained:
    network = Trained.fresh(settings, vectors).network
    for name, parameter in network.parameters().items():
        if format == 1 and f"{k}.{name}" not in tensors:
            continue  # Format 1 left out the parameters in a dict or tuple, which it never trained.
        stored = tensors[f"{k}.{name}"]
        if stored.shape != parameter.value.shape:
            raise ValueError(f"{name} has shape {stored.shape}, not {parameter.value.shape}")
        parameter.value[...] = stored
    rows, values = tensors[f"{k}.rows"], tensors[f"{k}.values"]
    if vectors.table[rows].shape != values.shape:
        raise ValueError("the tuned vectors do not fit the table")
    return Trained(network, rows, values)
