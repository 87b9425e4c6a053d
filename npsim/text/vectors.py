"""Vector tables, from the source that `--vectors` names."""

import functools
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from npsim.errors import NpsimError
from npsim.nn.arrays import Floats
from npsim.runtime.chunks import chunks
from npsim.text.hub import HUB, downloading, hub_folder
from npsim.text.tokenizers import (
    Characters,
    LlamaPieces,
    Tokenizer,
    WholeTexts,
    WholeWords,
)
from npsim.text.unicode import CURRENT, TEXT_RULES, Normalizer
from npsim.text.words import split

MAX_WORDS = 100_000
CHARACTER_WIDTH = 50
MOST_UNKNOWN = 0.9  # With more of the words unknown than this, the vectors are the wrong ones.
WORDLLAMA = Path(__file__).with_name("wordllama")
GENSIM_DATA = "https://github.com/RaRe-Technologies/gensim-data/releases/download"
GENSIM_NAME = re.compile(r"(glove|word2vec|fasttext|conceptnet)(-[a-z0-9]+)+")


class Vectors(NamedTuple):
    name: str
    tokenizer: Tokenizer
    table: Floats  # one row a token

    def of_words(self, words: Sequence[str]) -> Floats:
        """Each word's vector is the sum of its tokens'."""
        pieces = self.tokenizer(words).tokens
        return np.add.reduceat(self.table[pieces.values].astype(np.float32), pieces.starts[:-1])

    def with_rules(self, rules: int) -> Vectors:
        """The same vectors, read with another version of the text rules."""
        if rules == self.tokenizer.rules:
            return self
        return self._replace(tokenizer=type(self.tokenizer)(self.tokenizer.definition, rules))


def load_vectors(
    source: Vectors | str | os.PathLike[str] | None,
    texts: Sequence[str] = (),
    max_words: int | None = None,
) -> Vectors:
    """From a large file, keep the first `max_words` rows and every word of `texts`."""
    max_words = MAX_WORDS if max_words is None else max_words
    if isinstance(source, Vectors):
        return source
    if source is None or source == "default":
        return default_vectors()
    if source == "char":
        return _characters(texts)
    name, path = os.fspath(source), Path(source).expanduser()
    if name.startswith(HUB):
        folder = hub_folder(name, ["*model.safetensors", "*tokenizer.json"])
        return _model2vec(folder, name.removeprefix(HUB))
    if path.is_dir():
        return _model2vec(path, path.resolve().name)
    if path.exists():
        return _words(path, path.name, texts, max_words)
    if GENSIM_NAME.fullmatch(name):
        return _words(_download(name), name, texts, max_words)
    raise NpsimError(f"{name}: no such file of vectors. For the Hub, write {HUB}owner/name.")


@functools.cache
def default_vectors() -> Vectors:
    """WordLlama's table and tokeniser."""
    definition = (WORDLLAMA / "l2_supercat_tokenizer_config.json").read_text("utf-8")
    table = load_file(WORDLLAMA / "l2_supercat_256.safetensors")["embedding.weight"]
    return Vectors("default", LlamaPieces(definition, TEXT_RULES), table)


def paper_kind(vectors: Vectors) -> str:
    """Which of the papers' inputs these are, judging by name and width; or nothing."""
    kinds = (
        {"GloVe": "glove", "word2vec": "word2vec|googlenews"}
        if vectors.table.shape[1] == 300
        else {}
    )
    found = (kind for kind, names in kinds.items() if re.search(names, vectors.name, re.IGNORECASE))
    return "char" if vectors.tokenizer.kind == "characters" else next(found, "")


class Coverage(NamedTuple):
    """How much of some texts has no vector."""

    words: int  # distinct ones
    unknown: list[str]  # the commonest first
    by_token: float

    @property
    def by_type(self) -> float:
        return len(self.unknown) / max(self.words, 1)

    def describe(self) -> str:
        if not self.unknown:
            return "no unknown words"
        shares = f"{self.by_type:.1%} of distinct words, {self.by_token:.1%} of all"
        return f"unknown: {shares} (such as {' '.join(self.unknown[:5])})"


def coverage(vectors: Vectors, texts: Sequence[str]) -> Coverage:
    counts = _word_counts(texts, vectors.tokenizer.lower, vectors.tokenizer.normalizer)
    unknown = vectors.tokenizer.unknown_among([word for word, _ in counts.most_common()])
    return Coverage(
        len(counts), unknown, sum(counts[word] for word in unknown) / max(counts.total(), 1)
    )


def check_coverage(vectors: Vectors, texts: Sequence[str]) -> None:
    """Refuse vectors that know next to no word of the texts."""
    if vectors.tokenizer.unknown is None:
        return
    counts = _word_counts(texts, vectors.tokenizer.lower, vectors.tokenizer.normalizer)
    words = [word for word in counts if word.isalpha() or not word.isascii()]
    unknown = vectors.tokenizer.unknown_among(words)
    if sum(map(counts.__getitem__, unknown)) > MOST_UNKNOWN * sum(map(counts.__getitem__, words)):
        examples = ", ".join(list(vectors.tokenizer.vocabulary())[:3])
        raise NpsimError(
            f"{vectors.name} has a vector for hardly any word of the texts. Its words look like "
            f"this: {examples}."
        )


def _word_counts(
    texts: Sequence[str], lower: bool = False, normalizer: Normalizer = CURRENT
) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in chunks(texts):
        distinct, of_text, _ = split(chunk, lower, normalizer)
        times = np.bincount(of_text.values, minlength=len(distinct)).tolist()
        counts.update({word.decode(): n for word, n in zip(distinct, times, strict=True) if word})
    return counts


def _characters(texts: Sequence[str]) -> Vectors:
    letters = sorted({" ", *"".join(_word_counts(texts))})
    table = np.random.default_rng(0).normal(0, 0.3, (len(letters) + 1, CHARACTER_WIDTH))
    return Vectors("char", Characters(json.dumps(letters)), table.astype(np.float32))


def _words(path: Path, name: str, texts: Sequence[str], max_words: int) -> Vectors:
    from npsim.text.vector_files import read_vectors

    wanted = {part for word in _word_counts(texts) for part in WholeWords.parts.split(word)} | {
        "not"
    }
    rows = read_vectors(path, wanted | {word.lower() for word in wanted}, max_words)
    table = np.array([next(iter(rows.values())), *rows.values()], np.float32)
    table[0] = table[1:].mean(axis=0)  # <unk>
    return Vectors(name, WholeWords(json.dumps(list(rows))), table)


def _model2vec(folder: Path, name: str) -> Vectors:
    """model2vec's own layout, or that of a sentence-transformers static model."""
    if (folder / "0_StaticEmbedding").is_dir():
        folder /= "0_StaticEmbedding"
    try:
        tensors = load_file(folder / "model.safetensors")
        tokenizer = WholeTexts((folder / "tokenizer.json").read_text("utf-8"))
        key = "embedding.weight" if "embedding.weight" in tensors else "embeddings"
        table = tensors[key].astype(np.float32)
        if "mapping" in tensors:
            table = table[tensors["mapping"]]
        if "weights" in tensors:
            table *= tensors["weights"][:, None]
    except Exception as error:  # `tokenizers` raises plain Exception
        raise NpsimError(f"{name} is not a model2vec model: {error}") from error
    if len(table) <= max(tokenizer.vocabulary().values()) or not np.isfinite(table).all():
        raise NpsimError(f"{name}: the table lacks a finite row for some tokens.")
    if tokenizer.unknown is not None:
        table[tokenizer.unknown] = 0  # model2vec leaves unknown tokens out of the mean.
    return Vectors(name, tokenizer, table)


def _download(name: str) -> Path:
    """It goes where gensim keeps it, so a copy that is there already is used."""
    import pooch

    folder = Path(os.environ.get("GENSIM_DATA_DIR", "~/gensim-data"), name).expanduser()
    with downloading(name):
        return Path(pooch.retrieve(f"{GENSIM_DATA}/{name}/{name}.gz", None, f"{name}.gz", folder))
