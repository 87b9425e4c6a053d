"""`search` and `dedupe` against their peers, and how much their shortlists miss."""

import functools
import itertools

import bm25s
import faiss
import numpy as np
import Stemmer
from semhash import SemHash

import npsim
from benchmarks import corpora
from benchmarks.harness import race, recall, report
from npsim.runtime.threads import cores


def search():
    texts = corpora.glosses()
    corpus, asked = (
        texts[:100_000],
        {"glosses": texts[100_000:101_000], "Quora (not tuned on)": corpora.quora()[2].a[:1000]},
    )
    for name, model in {"mean": npsim.load("mean"), "base": npsim.load()}.items():

        def flat(model=model):
            peer = faiss.IndexFlatIP(model.ensemble.width)
            peer.add(model.encode(corpus))
            return peer

        report(
            f"index 100,000 texts, {name}",
            race(
                {
                    "npsim": lambda model=model: model.index(corpus).prepare(),
                    "npsim's encode, then FAISS flat": flat,
                },
                1,
            ),
        )
        for source, queries in asked.items():
            _search(f"search, {name}, {source}", model, model.index(corpus), flat(), queries)
    _by_both(model.index(corpus), flat(), corpus, asked["Quora (not tuned on)"])


def _by_both(index, flat, corpus, queries):
    """The peers each find their best 10. They are not charged for encoding or for joining lists."""
    options = {"stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    words, vectors = bm25s.BM25(backend="numba"), index.model.encode(queries)
    words.index(bm25s.tokenize(corpus, **options), show_progress=False)

    def peers():
        flat.search(vectors, 10)
        words.retrieve(bm25s.tokenize(queries, **options), show_progress=False, n_threads=cores())

    contenders = {"npsim": lambda: index.search(queries), "FAISS flat and bm25s": peers}
    report("search by both, base, Quora", race(contenders))


def _search(job, model, index, peer, queries):
    """The peer gets the queries' vectors ready made. Recall is against npsim's exact search."""
    search = functools.partial(index.search, rank="meaning")
    vectors, exact = model.encode(queries), search(queries, exact=True)
    share = recall(search(queries), exact)
    if not model.has_weights:
        np.testing.assert_allclose(
            peer.search(vectors, 10)[0], [[hit.score for hit in hits] for hits in exact], atol=1e-4
        )
    ours = {
        "npsim": lambda: search(queries),
        "npsim, 1 thread": lambda: search(queries, threads=1),
    }
    report(
        f"{job}, recall {share:.3f}", race(ours | {"FAISS flat": lambda: peer.search(vectors, 10)})
    )


def recall_by_model():
    """Against `exact=True`. It is slow with the alignment head, so that gets a smaller job."""
    train, dev, test = corpora.quora()
    glosses, sentences = corpora.glosses()[::-1], corpora.benchmark_sentences()
    for name, how in {
        "untrained": None,
        "default, STS-B": {"data": "stsb"},
        "default, Quora": {"data": train, "dev": dev},
        "default, the sample": {},
        "cosine head, STS-B": {"data": "stsb", "head": "cosine"},
        "paper, SICK": {"data": "sick", "preset": "paper"},
        "paper, ensemble of 3": {"data": "sick", "preset": "paper", "ensemble": 3},
        "best, Quora": {"data": train, "dev": dev, "preset": "best"},
    }.items():
        model = npsim.load("mean") if how is None else npsim.train(**how, seed=1)
        rows, asked, texts = 100_000, 1000, sentences[:45_000]
        if model.ensemble.needs_tokens:
            rows, asked, texts = 10_000, 100, corpora.texts_of([test.take(slice(1000))])
        index = model.index(glosses[:rows])
        shares = [
            recall(*(index.search(queries, exact=exact, rank="meaning") for exact in (False, True)))
            for queries in (glosses[rows : rows + asked], test.b[:asked])
        ]
        found, exact = (model.dedupe(texts, guard=False, exact=exact) for exact in (False, True))
        duplicates = set(range(len(texts))) - set(exact.kept)
        shares.append(len(duplicates - set(found.kept)) / len(duplicates))
        print(f"| {name} |", *(f"{share:.1%} |" for share in shares), len(duplicates), flush=True)


def blocked_numpy(vectors, threshold, block=2000):
    """Which rows are kept: one product per block against all earlier rows."""
    kept = np.ones(len(vectors), bool)
    for first in range(0, len(vectors), block):
        close = vectors[first : first + block] @ vectors[: first + block].T >= threshold
        for row, other in zip(*np.divmod(np.flatnonzero(close), close.shape[1]), strict=True):
            if other < first + row and kept[other]:
                kept[first + row] = False
    return kept


def dedupe(threshold=0.9):
    model, texts, found = npsim.load("mean"), corpora.sentences()[:100_000], {}

    class SameTable:
        def encode(self, inputs, **options):
            return model.encode(inputs)

    def keep(name, run):
        return lambda: found.update({name: run()})

    contenders = {
        "npsim": lambda: model.dedupe(texts, threshold=threshold),
        "npsim, by default": lambda: npsim.dedupe(texts),
        "npsim, no guard": lambda: model.dedupe(texts, threshold=threshold, guard=False),
        "NumPy": lambda: blocked_numpy(model.encode(texts), threshold),
        "SemHash": lambda: SemHash.from_records(texts, model=SameTable()).self_deduplicate(
            threshold
        ),
    }
    seconds = race({name: keep(name, run) for name, run in contenders.items()}, 2)
    exact = set(np.flatnonzero(~found["NumPy"]).tolist())
    ours = set(range(len(texts))) - set(found["npsim, no guard"].kept)
    counts = (
        f"exact {len(exact):,}, npsim {len(ours):,}, SemHash {len(found['SemHash'].filtered):,}"
    )
    report(
        f"dedupe 100,000 sentences, recall {len(exact & ours) / len(exact):.3f} (duplicates: "
        f"{counts})",
        seconds,
    )


def dedupe_documents():
    model = npsim.train("stsb", preset="best", epochs=1)
    jobs = {
        f"npsim, {words:,} words": functools.partial(model.dedupe, corpora.long_texts(words)[:10])
        for words in (200, 2000)
    }
    report(f"dedupe of ten documents, best, {len(model.members)} networks", race(jobs, 3))


def dedupe_recall(sampled=10_000):
    """Of the duplicates that exist, the share found: a sample of kept rows is searched exactly."""
    train, dev, _ = corpora.quora()
    real, models = (
        corpora.sentences(),
        {"untrained": npsim.load("mean"), "default": npsim.train(train, dev=dev)},
    )
    million = corpora.shuffled(real + corpora.many_texts(1_000_000 - len(real)))
    for (name, model), texts in itertools.product(models.items(), (real, million)):
        result, vectors = model.dedupe(texts, guard=False), model.encode(texts)
        kept, missed = np.array(result.kept), 0
        vectors, sample = vectors[kept], np.random.default_rng(0).permutation(len(kept))[:sampled]
        for rows in np.split(sample, range(200, len(sample), 200)):
            cosines = vectors[rows] @ vectors.T
            cosines[np.arange(len(rows)), rows] = -1
            others = kept[cosines.argmax(axis=1)]
            scores = model.score([texts[k] for k in kept[rows]], [texts[k] for k in others])
            missed += (
                scores >= result.threshold
            ).sum() / 2  # each missed pair can be met from both ends
        found = len(texts) - len(kept)
        share = found / (found + missed * len(kept) / len(sample))
        print(
            f"| dedupe recall, {name}, {len(texts):,} texts | | {share:.3f} of about "
            f"{found / share:,.0f} duplicates |",
            flush=True,
        )
