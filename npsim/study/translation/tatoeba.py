"""Tatoeba's German and French, each with English, as wordpieces and in three splits."""

import gzip
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from npsim.data.downloads import fetch
from npsim.study.translation.translator import Tokens

LANGUAGES = ("eng", "deu", "fra")
PIECES = 6000
DEV_PAIRS, BRIDGED_PAIRS = 1000, 500


class Parallel(NamedTuple):
    sources: list[str]
    targets: list[str]

    def reversed(self) -> Parallel:
        return Parallel(self.targets, self.sources)


class Data(NamedTuple):
    train: dict[str, Parallel]  # These lead from each of the two languages into English,
    dev: Parallel  # and these two from German.
    test: Parallel
    bridged: Parallel  # This leads from German into French. No such pair is trained on.


def load() -> Data:
    """No sentence of dev, test or `bridged` is trained on, on either side of a pair."""
    rng = np.random.default_rng(0)
    corpus = {}
    for language in LANGUAGES[1:]:
        rows = _rows(gzip.decompress(fetch(f"corpus/tatoeba/{language}.tsv.gz").read_bytes()))
        corpus[language] = [rows[k] for k in rng.permutation(len(rows))]
    test = _rows(fetch("tatoeba-test/deu.tsv").read_bytes())
    dev, french = corpus["deu"][:DEV_PAIRS], {eng: fra for fra, eng in corpus["fra"]}
    triples = [(deu, french[eng], eng) for deu, eng in corpus["deu"][DEV_PAIRS:] if eng in french]
    triples = triples[:BRIDGED_PAIRS]
    unseen = {text for texts in (*test, *dev, *triples) for text in texts}
    train = {
        language: _parallel([pair for pair in pairs if unseen.isdisjoint(pair)])
        for language, pairs in corpus.items()
    }
    return Data(train, _parallel(dev), _parallel(test), _parallel(triples))


def _rows(content: bytes) -> list[tuple[str, ...]]:
    """The files have English first, and these rows have it last."""
    return [tuple(line.split("\t")[::-1]) for line in content.decode().strip("\n").split("\n")[1:]]


def _parallel(rows: list[tuple[str, ...]] | list[tuple[str, str, str]]) -> Parallel:
    return Parallel([row[0] for row in rows], [row[1] for row in rows])


class Wordpieces:
    """One set of pieces for all languages. A token before a source names the target's language."""

    def __init__(self, texts: list[str]) -> None:
        self.library = Tokenizer(models.BPE(unk_token="<unknown>"))
        self.library.normalizer = normalizers.NFKC()
        steps = [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()]
        self.library.pre_tokenizer = pre_tokenizers.Sequence(steps)
        special = ["<end>", "<unknown>", *(f"<2{language}>" for language in LANGUAGES)]
        trainer = trainers.BpeTrainer(
            vocab_size=PIECES, special_tokens=special, show_progress=False
        )
        self.library.train_from_iterator(texts, trainer)
        numbers = self.library.get_vocab()
        self.spelt = sorted(numbers, key=numbers.__getitem__)
        self.count = len(self.spelt)

    def targets(self, texts: list[str]) -> list[Tokens]:
        return [each.ids for each in self.library.encode_batch_fast(texts)]

    def sources(self, texts: list[str], into: str) -> list[Tokens]:
        tag = self.spelt.index(f"<2{into}>")
        return [[tag, *tokens] for tokens in self.targets(texts)]

    def text(self, tokens: Tokens) -> str:
        return "".join(self.spelt[token] for token in tokens).replace("▁", " ").strip()
