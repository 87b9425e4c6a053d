"""The words whose tokens come ready with the package: python -m pretraining.common_words"""

import gzip
from collections import Counter

import numpy as np
from safetensors.numpy import save_file

from npsim.data.downloads import fetch
from npsim.model.builtin import BUILT_IN, built_in
from npsim.runtime.chunks import chunks
from npsim.text.tokenizers import COMMON_WORDS, END_OF_WORD, checksum_of
from npsim.text.words import words_of

ENGLISH = ("dialogue.txt", "forum.txt", "questions.txt", "wikipedia.txt", "nli.tsv")
# The words of the first sources are picked first, until the list has this length.
SOURCES = {
    ENGLISH: 80_000,
    ("tatoeba/deu.tsv",): 98_000,
    ("tatoeba/fra.tsv",): 109_000,
    ("tatoeba/spa.tsv",): 120_000,
}
LAST_LATIN = "\u024f"  # Words in these letters have the same tokens under every text rule.


def commonest(names: tuple[str, ...]) -> list[str]:
    counts: Counter[str] = Counter()
    for name in names:
        with gzip.open(fetch(f"corpus/{name}.gz"), "rt", encoding="utf-8") as file:
            for lines in chunks(file):
                counts.update(word for words in words_of(lines) for word in words)
    return [word for word, _ in counts.most_common() if max(word) <= LAST_LATIN and len(word) < 30]


if __name__ == "__main__":
    words: list[str] = []
    for names, length in SOURCES.items():
        words = list(dict.fromkeys(words + commonest(names)))[:length]
    tensors = {"words": np.frombuffer(" ".join(words).encode(), np.uint8)}
    for name in BUILT_IN:
        tokenizer = built_in(name).vectors.tokenizer
        rows = np.array(tokenizer.rows_of(words)) - END_OF_WORD
        tensors[checksum_of(tokenizer.definition)] = rows.astype(np.uint16)
    save_file(tensors, COMMON_WORDS)
