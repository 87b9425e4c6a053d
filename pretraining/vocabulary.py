"""A larger vocabulary for the default table, so that more words have a vector of their own.

The tokeniser spells `zucchini` in four pieces, which many other words share. Byte-pair encoding is
carried on from where it stopped: the commonest neighbouring pieces become one new piece. Its vector
is the sum of theirs, so every text starts with the sum that it had.
"""

import itertools
import json
from collections import Counter
from typing import Any

import numpy as np

from npsim.runtime.chunks import chunks
from npsim.text.scripts import FIRST_WORDPIECE
from npsim.text.tokenizers import LlamaPieces
from npsim.text.vectors import Vectors
from npsim.text.words import words_of

# Each round adds this share of the new pieces. A later round can join those of an earlier one.
ROUNDS = (0.05, 0.1, 0.15, 0.2, 0.2, 0.15, 0.15)


def grown(vectors: Vectors, texts: list[str], size: int, name: str) -> Vectors:
    """The vectors with `size` rows, of which the new ones are common in `texts`."""
    config = json.loads(vectors.tokenizer.definition)
    pieces, merges = _without_capitals(config["model"], vectors.table)
    words: Counter[str] = Counter()
    for chunk in chunks(texts):
        words.update(itertools.chain(*words_of(chunk, True, vectors.tokenizer.normalizer)))

    def tokenizer() -> LlamaPieces:
        model = {"vocab": {piece: row for row, piece in enumerate(pieces)}, "merges": merges}
        definition = config | {"model": config["model"] | model}
        return LlamaPieces(json.dumps(definition, ensure_ascii=False, separators=(",", ":")))

    for goal in np.interp(np.cumsum(ROUNDS), [0, 1], [len(pieces), size]).round():
        for first, second in _commonest_neighbours(tokenizer(), words):
            if len(pieces) == goal:
                break
            merges.append(f"{first} {second}")
            pieces.setdefault(first + second, pieces[first] + pieces[second])
    return Vectors(name, tokenizer(), np.array(list(pieces.values()), vectors.table.dtype))


def _without_capitals(model: dict[str, Any], table: np.ndarray) -> tuple[dict[str, Any], list[str]]:
    """Texts are read in lower case, so a piece with a capital only takes up room."""
    pieces = {
        piece: table[row].astype(np.float32)
        for piece, row in sorted(model["vocab"].items(), key=lambda item: item[1])
        if row < FIRST_WORDPIECE or piece == piece.lower()
    }
    return pieces, [merge for merge in model["merges"] if merge.replace(" ", "") in pieces]


def _commonest_neighbours(tokenizer: LlamaPieces, words: Counter[str]) -> list[tuple[str, str]]:
    """Each word votes for joining its first two pieces, so that new pieces grow into words."""
    pairs: Counter[tuple[str, str]] = Counter()
    for word, count in words.items():
        spelling = [token.value for token in tokenizer.library.model.tokenize("▁" + word)]
        # Numbers stay in digits, and letters that the vocabulary lacks stay in bytes.
        if len(spelling) > 1 and not any(map(str.isdigit, "".join(spelling[:2]))):
            pairs[spelling[0], spelling[1]] += count
    return [pair for pair, _ in pairs.most_common()]
