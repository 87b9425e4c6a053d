"""Tokenisers at three granularities. Each turns a word into table rows, and remembers them."""

import copy
import functools
import json
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from npsim.nn.arrays import Ints, Ragged, Texts
from npsim.runtime.chunks import TEXTS_AT_ONCE, chunks
from npsim.runtime.jit import kernel
from npsim.text.scripts import Pieces
from npsim.text.unicode import CURRENT, NORMALIZERS, TEXT_RULES
from npsim.text.words import WordNumbers, split, words_of

CACHED_TOKENS = 1_000_000
END_OF_WORD = -1
COMMON_WORDS = Path(__file__).with_name("wordllama") / "common_words.safetensors"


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
    """A model file stores `kind`, `definition` and `rules`, the version of the text rules."""

    kind: str
    lower = True
    unknown: int | None = None  # the row of words that have no vector of their own

    def __init__(self, definition: str, rules: int = TEXT_RULES) -> None:
        self.definition = definition
        self.rules = rules
        self.normalizer = NORMALIZERS[rules]
        # A thread takes a cache out while it works, so none is ever shared or seen half updated.
        self._idle: list[_Cache] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition, self.rules)

    def clear_cache(self) -> None:
        self._idle = []

    def vocabulary(self) -> dict[str, int]:
        """The row of each token."""
        raise NotImplementedError

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        """The rows of each word, at least one, followed by END_OF_WORD."""
        raise NotImplementedError

    def __call__(self, texts: Sequence[str], letters: bool = False) -> Texts:
        tokens, keys = self._tokens_and_keys(texts)
        keys &= np.iinfo(np.int64).max
        if self.unknown is not None and self.rules > 1 and len(texts):
            unknown = np.add.reduceat(tokens.values == self.unknown, tokens.starts[:-1], dtype=int)
            keys[2 * unknown >= tokens.lengths] *= -1
        return Texts(tokens, keys, self._letters(texts) if letters else None)

    def in_chunks(self, texts: Sequence[str], letters: bool = False) -> Texts:
        """The same as calling it, but any number of texts needs little memory."""
        if len(texts) <= TEXTS_AT_ONCE:
            return self(texts, letters)
        return Texts.join([self(chunk, letters) for chunk in chunks(texts)])

    def _tokens_and_keys(self, texts: Sequence[str]) -> tuple[Ragged, Ints]:
        try:
            cache = self._idle.pop()
        except IndexError:
            cache = self._new_cache()
        new, words, keys = cache.numbers.read(texts, self.lower, self.normalizer)
        if new:
            cache.add(self.rows_of(new[1:].decode().split(" ")))
        tokens = cache.expand(words)
        if len(cache.rows) <= 2 * CACHED_TOKENS:
            self._idle.append(cache)
        return tokens, keys

    def _new_cache(self) -> _Cache:
        cache = _Cache()
        cache.add(self.rows_of([""]))
        return cache

    def _letters(self, texts: Sequence[str]) -> Ragged:
        """Each text's bytes, with a space after each word."""
        distinct, words, _ = split(texts, self.lower, self.normalizer)
        spelt = np.frombuffer(b" \0".join([*distinct, b""]), np.uint8).astype(np.int32)
        cache = _Cache()
        cache.add(np.where(spelt == 0, END_OF_WORD, spelt))
        return cache.expand(words)

    def words(self, text: str) -> list[str]:
        """A text's words and marks, with their letter case."""
        return words_of([text], False, self.normalizer)[0]

    def word_of_each_token(self, text: str) -> Ints:
        """For each token of a text, the place of its word in `words(text)`."""
        lengths = self(self.words(text)).tokens.lengths
        return np.arange(len(lengths)).repeat(lengths)

    def unknown_among(self, words: Sequence[str]) -> list[str]:
        if self.unknown is None or not words:
            return []
        pieces = self(words).tokens
        lacking = np.logical_or.reduceat(pieces.values == self.unknown, pieces.starts[:-1])
        return [word for word, lacks in zip(words, lacking, strict=True) if lacks]


class Wordpieces(Tokenizer):
    """A tokeniser of the `tokenizers` library, defined by its JSON, that reads word by word."""

    kind = "wordpieces"

    def __init__(self, definition: str, rules: int = TEXT_RULES) -> None:
        from tokenizers import Tokenizer as Library

        super().__init__(definition, rules)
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


class WholeTexts(Wordpieces):
    """A tokeniser of the library that reads whole texts, as model2vec runs it.

    It decides on letter case itself, and a word's tokens may depend on the space before it.
    """

    kind = "library"
    lower = False

    def __init__(self, definition: str, rules: int = TEXT_RULES) -> None:
        super().__init__(definition, rules)
        model = json.loads(definition)["model"]
        name = model.get("unk_token")
        self.unknown = self.library.token_to_id(name) if name else model.get("unk_id")

    def _tokens_and_keys(self, texts: Sequence[str]) -> tuple[Ragged, Ints]:
        keys = split(texts, self.lower, self.normalizer).keys
        cache = _Cache()
        cache.add(self.rows_of([self._plain(text) for text in texts]))
        each_text = Ragged(np.arange(len(texts)), np.arange(len(texts) + 1))
        return cache.expand(each_text), keys

    def _plain(self, text: str) -> str:
        return self.normalizer.normalize(text).encode(errors="replace").decode()

    def word_of_each_token(self, text: str) -> Ints:
        plain, word_ends = self._plain(text), [0]
        for word in self.words(text):
            word_ends.append(plain.index(word, word_ends[-1]) + len(word))
        offsets = self.library.encode(plain, add_special_tokens=False).offsets
        token_ends = [end for _, end in offsets] or [0]
        return np.searchsorted(word_ends[1:-1], token_ends)


class LlamaPieces(Wordpieces):
    """The default tokeniser. Exactly one piece of each word begins with ▁, the first.

    So the library can take many words as one string, which is five times faster than one by one.
    """

    kind = "llama"

    def __init__(self, definition: str, rules: int = TEXT_RULES) -> None:
        super().__init__(definition, rules)
        self.library.normalizer = None  # it only writes ▁ before each word, as `rows_of` does
        self._model = self.library.model

    @functools.cached_property
    def pieces(self) -> Pieces:
        return Pieces.of(self.vocabulary())

    def _new_cache(self) -> _Cache:
        return copy.deepcopy(self._common_words)

    @functools.cached_property
    def _common_words(self) -> _Cache:
        """New words are most of the cost of encoding, so the commonest come already tokenised."""
        cache, stored = super()._new_cache(), load_file(COMMON_WORDS)
        rows = stored.get(checksum_of(self.definition))
        if rows is not None:
            cache.numbers.read([stored["words"].tobytes().decode()], False, CURRENT)
            cache.add(rows.astype(np.int32) + END_OF_WORD)  # The file has no negative numbers.
        return cache

    def rows_of(self, words: list[str]) -> list[int] | Ints:
        if len(words) < 200 and all(map(str.isascii, words)):
            tokenize, rows = self._model.tokenize, []
            for word in words:
                rows += [piece.id for piece in tokenize("▁" + word)]
                rows.append(END_OF_WORD)
            return rows
        lines = ["▁" + "▁".join(words[k : k + 128]) for k in range(0, len(words), 128)]
        encoded = self.library.encode_batch_fast(lines, add_special_tokens=False)
        ids = np.concatenate([line.ids for line in encoded])
        word_starts = np.flatnonzero(self.pieces.begins_word[ids])
        word_ends = np.append(word_starts[1:], len(ids))
        if self.rules > 1:
            ids = self.pieces.hashed(ids)
        return np.insert(ids, word_ends, END_OF_WORD)


def checksum_of(definition: str) -> str:
    """The name under which COMMON_WORDS has a tokeniser's rows."""
    return str(zlib.crc32(definition.encode()))


class WholeWords(Tokenizer):
    """One row a word, from a JSON list; row 0 is <unk>. Case is kept where the vectors know it."""

    kind = "words"
    lower = False
    unknown = 0
    # Splits `isn't` into `is` and `n't`, so that negation survives, and `a-b` into three.
    parts = re.compile(r"((?i:n't|'s)$|[-/'])")

    def __init__(self, definition: str, rules: int = TEXT_RULES) -> None:
        super().__init__(definition, rules)
        self.listed: list[str] = json.loads(definition)
        self.rows = self.vocabulary()
        if rules > 1:
            self._spell_as_texts_are()
        for word in ("n't", "cannot"):
            self.rows.setdefault(word, self.rows.get("not", 0))
        for word, row in list(self.rows.items()):
            self.rows.setdefault(word.capitalize(), row)
            self.rows.setdefault(word.upper(), row)

    def _spell_as_texts_are(self) -> None:
        """Texts are normalised, and put in lower case if the vectors have hardly any capitals."""
        capitalised = sum(word != word.lower() for word in self.listed)
        self.lower = capitalised <= len(self.listed) // 1000
        for word, row in list(self.rows.items()):
            plain = self.normalizer.normalize(word)
            self.rows.setdefault(self.normalizer.lower(plain) if self.lower else plain, row)

    def vocabulary(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.listed, 1)}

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


TOKENIZERS = {
    kind.kind: kind for kind in (Wordpieces, WholeTexts, LlamaPieces, WholeWords, Characters)
}
