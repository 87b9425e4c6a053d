"""Tokenisers at three granularities. Each turns a word into table rows, and remembers the answer."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from npsim.nn.arrays import Ints, Ragged, Texts
from npsim.nn.jit import kernel
from npsim.text.words import split

CACHED_WORDS = 300_000
SPELLING = 64  # letters: a longer run, such as a Chinese sentence, is unlikely to come again


class Tokenizer:
    """`definition` is all that a model file needs to store to rebuild one."""

    kind: str
    lower = True
    unknown: int | None = None  # the row of words that have no vector of their own

    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._cache: dict[bytes, bytes] = {}  # word -> its rows as int32, each word ending in -1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition,)

    def clear_cache(self) -> None:
        self._cache = {}

    def vocabulary(self) -> dict[str, int]:
        """The row of each token."""
        raise NotImplementedError

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        """The rows of each word, at least one, followed by -1."""
        raise NotImplementedError

    def __call__(self, texts: Sequence[str], letters: bool = False) -> Texts:
        distinct, of_text, keys = split(texts, self.lower)
        tokens = _expand(self._cached_rows(distinct), of_text.values, of_text.starts)
        if not letters:
            return Texts(Ragged(*tokens), keys)
        spelt = np.frombuffer(b" \0".join([*distinct, b""]), np.uint8).astype(np.int32)
        spelt[spelt == 0] = -1
        spelt.flags.writeable = False
        return Texts(Ragged(*tokens), keys, Ragged(*_expand(spelt, of_text.values, of_text.starts)))

    def pieces(self, words: Sequence[str]) -> Ragged:
        """The rows of each of some words that are already split."""
        rows = self._cached_rows([word.encode() for word in words])
        return Ragged(*_expand(rows, np.arange(len(words)), np.arange(len(words) + 1)))

    def unknown_among(self, words: Sequence[str]) -> list[str]:
        if self.unknown is None or not words:
            return []
        pieces = self.pieces(words)
        lacking = np.logical_or.reduceat(pieces.values == self.unknown, pieces.starts[:-1])
        return [word for word, lacks in zip(words, lacking, strict=True) if lacks]

    def _cached_rows(self, words: list[bytes]) -> Ints:
        cache = self._cache
        found: list[Any] = list(map(cache.get, words))
        if None in found:
            missing = [k for k, rows in enumerate(found) if rows is None]
            new = np.asarray(self.rows_of([words[k].decode() for k in missing]), np.int32)
            data, ends = new.tobytes(), (4 * np.flatnonzero(new < 0) + 4).tolist()
            if len(cache) > CACHED_WORDS:
                cache = self._cache = {}
            for k, start, end in zip(missing, [0, *ends], ends, strict=False):
                found[k] = data[start:end]
                if end - start <= 4 * SPELLING:
                    cache[words[k]] = found[k]
        return np.frombuffer(b"".join(found), np.int32)


@kernel
def _expand(rows: Ints, words: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """Replace each word by its run of `rows`, where each run ends in -1."""
    begins, runs = np.zeros(len(rows) + 1, np.int64), 0
    for j, row in enumerate(rows):
        if row < 0:
            runs += 1
            begins[runs] = j + 1
    total = 0
    for word in words:
        total += begins[word + 1] - begins[word] - 1
    tokens, token_starts = np.empty(total, np.int64), np.zeros(len(starts), np.int64)
    count = 0
    for text in range(len(starts) - 1):
        for n in range(starts[text], starts[text + 1]):
            j = begins[words[n]]
            while rows[j] >= 0:
                tokens[count] = rows[j]
                count, j = count + 1, j + 1
        token_starts[text + 1] = count
    return tokens, token_starts


class Wordpieces(Tokenizer):
    """Any tokeniser of the `tokenizers` library, defined by its JSON."""

    kind = "wordpieces"

    def __init__(self, definition: str) -> None:
        from tokenizers import Tokenizer as Library

        super().__init__(definition)
        self.library = Library.from_str(definition)
        self.library.encode_special_tokens = True  # "<s>" in a text is just text
        self.library.no_padding()
        self.library.no_truncation()
        self.unknown = self.library.token_to_id("[UNK]")

    def vocabulary(self) -> dict[str, int]:
        return self.library.get_vocab()

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        encoded = self.library.encode_batch_fast(words, add_special_tokens=False)
        return [row for word in encoded for row in [*(word.ids or [self.unknown or 0]), -1]]


class LlamaPieces(Wordpieces):
    """The default tokeniser. Exactly one piece of each word begins with ▁, the first.

    So the library can take many words as one string, which is five times faster than one by one.
    """

    kind = "llama"

    def __init__(self, definition: str) -> None:
        super().__init__(definition)
        self.library.normalizer = None  # it only writes ▁ before each word, as `rows_of` does

    @functools.cached_property
    def _begins_word(self) -> Ints:
        begins = np.zeros(self.library.get_vocab_size(), bool)
        begins[[row for piece, row in self.vocabulary().items() if piece[0] == "▁"]] = True
        return begins

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        if len(words) < 200:
            tokenize = self.library.model.tokenize
            return [row for w in words for row in [*(piece.id for piece in tokenize("▁" + w)), -1]]
        spelt = [word or "\0" for word in words]  # two ▁ in a row would become one piece
        lines = ["▁" + "▁".join(spelt[k : k + 256]) for k in range(0, len(words), 256)]
        encoded = self.library.encode_batch_fast(lines, add_special_tokens=False)
        rows = np.concatenate([line.ids for line in encoded])
        rows = rows[rows != self.library.token_to_id("<0x00>")]
        return np.insert(rows, [*np.flatnonzero(self._begins_word[rows])[1:], len(rows)], -1)


class WholeWords(Tokenizer):
    """One row a word, from a JSON list; row 0 is <unk>. Case is kept where the vectors know it."""

    kind = "words"
    lower = False
    unknown = 0
    # Splits `isn't` into `is` and `n't`, so that negation survives, and `a-b` into three.
    parts = re.compile(r"((?i:n't|'s)$|[-/'])")

    def __init__(self, definition: str) -> None:
        super().__init__(definition)
        self.words: list[str] = json.loads(definition)
        self.rows = self.vocabulary()
        for word in ("n't", "cannot"):
            self.rows.setdefault(word, self.rows.get("not", 0))
        for word, row in list(self.rows.items()):
            self.rows.setdefault(word.capitalize(), row)
            self.rows.setdefault(word.upper(), row)

    def vocabulary(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words, 1)}

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        rows = []
        for word in words:
            rows += [self.rows.get(part, 0) for part in self.parts.split(word) if part] or [0]
            rows.append(-1)
        return rows


class Characters(WholeWords):
    """One row a character, with a space before each word."""

    kind = "characters"
    parts = re.compile(r"(.)")

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        return super().rows_of([f" {word}" for word in words])


TOKENIZERS = {kind.kind: kind for kind in (Wordpieces, LlamaPieces, WholeWords, Characters)}
