"""Tokenisers at three granularities. Each turns a word into table rows, and remembers them."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from npsim.nn.arrays import Ints, Ragged, Texts
from npsim.nn.jit import kernel
from npsim.text.words import WordNumbers, split

CACHED_TOKENS = 1_000_000
END_OF_WORD = -1


class _Cache:
    """The rows of every word seen so far: word w has rows[starts[w]:starts[w + 1]]."""

    def __init__(self) -> None:
        self.numbers, self.count = WordNumbers(), 0
        self.rows, self.starts = np.empty(1024, np.int32), np.zeros(1025, np.int64)

    def add(self, rows: Any) -> None:
        """The next words' rows, each word ending in END_OF_WORD."""
        if (needed := self.starts[self.count] + len(rows)) > len(self.rows):
            self.rows, self.starts = (
                np.resize(self.rows, 2 * needed),
                np.resize(self.starts, 2 * needed + 1),
            )
        self.count = _append(self.rows, self.starts, self.count, np.asarray(rows, np.int32))

    def expand(self, words: Ragged) -> Ragged:
        return Ragged(*_expand(self.rows, self.starts, words.values, words.starts))


@kernel
def _append(rows: Ints, starts: Ints, count: int, new: Ints) -> int:
    end = starts[count]
    for row in new:
        if row == END_OF_WORD:
            count += 1
            starts[count] = end
        else:
            rows[end] = row
            end += 1
    return count


@kernel
def _expand(rows: Ints, begins: Ints, words: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """Replace each word of each text by its rows."""
    total = 0
    for word in words:
        total += begins[word + 1] - begins[word]
    tokens, token_starts = np.empty(total, np.int64), np.zeros(len(starts), np.int64)
    count = 0
    for text in range(len(starts) - 1):
        for n in range(starts[text], starts[text + 1]):
            for j in range(begins[words[n]], begins[words[n] + 1]):
                tokens[count] = rows[j]
                count += 1
        token_starts[text + 1] = count
    return tokens, token_starts


class Tokenizer:
    """`definition` is all that a model file needs to store to rebuild one."""

    kind: str
    lower = True
    unknown: int | None = None  # the row of words that have no vector of their own

    def __init__(self, definition: str) -> None:
        self.definition = definition
        # A thread takes a cache out while it works, so none is ever shared or seen half updated.
        self._idle: list[_Cache] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition,)

    def clear_cache(self) -> None:
        self._idle = []

    def vocabulary(self) -> dict[str, int]:
        """The row of each token."""
        raise NotImplementedError

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        """The rows of each word, at least one, followed by END_OF_WORD."""
        raise NotImplementedError

    def __call__(self, texts: Sequence[str], letters: bool = False) -> Texts:
        try:
            cache = self._idle.pop()
        except IndexError:
            cache = _Cache()
            cache.add(self.rows_of([""]))
        new, words, keys = cache.numbers.read(texts, self.lower)
        if new:
            cache.add(self.rows_of(new[1:].decode().split(" ")))
        tokens = cache.expand(words)
        if len(cache.rows) <= 2 * CACHED_TOKENS:
            self._idle.append(cache)
        return Texts(tokens, keys, _letters(texts, self.lower) if letters else None)

    def unknown_among(self, words: Sequence[str]) -> list[str]:
        if self.unknown is None or not words:
            return []
        pieces = self(words).tokens
        lacking = np.logical_or.reduceat(pieces.values == self.unknown, pieces.starts[:-1])
        return [word for word, lacks in zip(words, lacking, strict=True) if lacks]


def _letters(texts: Sequence[str], lower: bool) -> Ragged:
    """Each text's bytes, with a space after each word."""
    distinct, words, _ = split(texts, lower)
    spelt, cache = np.frombuffer(b" \0".join([*distinct, b""]), np.uint8).astype(np.int32), _Cache()
    cache.add(np.where(spelt == 0, END_OF_WORD, spelt))
    return cache.expand(words)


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
        return [
            row for word in encoded for row in [*(word.ids or [self.unknown or 0]), END_OF_WORD]
        ]


class LlamaPieces(Wordpieces):
    """The default tokeniser. Exactly one piece of each word begins with ▁, the first.

    So the library can take many words as one string, which is five times faster than one by one.
    """

    kind = "llama"

    def __init__(self, definition: str) -> None:
        super().__init__(definition)
        self.library.normalizer = None  # it only writes ▁ before each word, as `rows_of` does
        self._model = self.library.model

    @functools.cached_property
    def _begins_word(self) -> Ints:
        begins = np.zeros(self.library.get_vocab_size(), bool)
        begins[[row for piece, row in self.vocabulary().items() if piece[0] == "▁"]] = True
        return begins

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        if len(words) < 200:
            tokenize, rows = self._model.tokenize, []
            for word in words:
                rows += [piece.id for piece in tokenize("▁" + word)]
                rows.append(END_OF_WORD)
            return rows
        lines = ["▁" + "▁".join(words[k : k + 128]) for k in range(0, len(words), 128)]
        encoded = self.library.encode_batch_fast(lines, add_special_tokens=False)
        ids = np.concatenate([line.ids for line in encoded])
        return np.insert(
            ids, np.append(np.flatnonzero(self._begins_word[ids])[1:], len(ids)), END_OF_WORD
        )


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
            rows.append(END_OF_WORD)
        return rows


class Characters(WholeWords):
    """One row a character, with a space before each word."""

    kind = "characters"
    parts = re.compile(r"(.)")

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        return super().rows_of([f" {word}" for word in words])


TOKENIZERS = {kind.kind: kind for kind in (Wordpieces, LlamaPieces, WholeWords, Characters)}
