"""What lists of synonyms can add: extra training pairs, and better word vectors."""

import os
import re
from pathlib import Path

import numpy as np

from npsim.errors import NpsimError
from npsim.text.vectors import Vectors

DEBIAN_WORDNET = "/usr/share/wordnet"
# Function words, which WordNet knows only in rare senses: `are` is a unit of area.
_LEAVE_ALONE = set("are was were has have had not out off one who can may will does there".split())


def wordnet_synonyms(folder: str = "") -> dict[str, list[str]]:
    """The other words of each word's first sense, in its commonest part of speech."""
    path = Path(folder or os.environ.get("NPSIM_WORDNET") or DEBIAN_WORDNET)
    best: dict[str, tuple[int, list[str]]] = {}
    try:
        for part in ("noun", "verb", "adj", "adv"):
            senses = {
                row[0]: [
                    word.partition("(")[0].lower() for word in row[4 : 4 + 2 * int(row[3], 16) : 2]
                ]
                for row in _records(path / f"data.{part}")
            }
            for row in _records(path / f"index.{part}"):
                word, (tagged, first) = row[0], row[5 + int(row[3]) :][:2]
                if int(tagged) > best.get(word, (-1,))[0]:
                    best[word] = (
                        int(tagged),
                        [other for other in senses[first] if other != word and other.isalpha()],
                    )
    except (OSError, ValueError, LookupError) as error:
        raise NpsimError(
            f"Cannot read WordNet from {path}. Install Debian's wordnet-base, name WordNet's dict "
            "folder with [[wordnet]], or pass [[augment=0]]."
        ) from error
    return {
        word: others
        for word, (_, others) in best.items()
        if others and len(word) > 2 and word not in _LEAVE_ALONE
    }


def _records(path: Path) -> list[list[str]]:
    lines = path.read_text("utf-8").split("\n")
    return [line.partition("|")[0].split() for line in lines if line and not line.startswith(" ")]


def swap_synonym(text: str, synonyms: dict[str, list[str]], rng: np.random.Generator) -> str:
    """The text with one word replaced, or nothing if no word has a synonym."""
    places = [
        found for found in re.finditer(r"(?<![\w'-])[a-z]+(?![\w'-])", text) if found[0] in synonyms
    ]
    if not places:
        return ""
    found = places[rng.integers(len(places))]
    others = synonyms[found[0]]
    return text[: found.start()] + others[rng.integers(len(others))] + text[found.end() :]


def retrofit(vectors: Vectors, lexicon: str, rounds: int = 10) -> tuple[Vectors, int]:
    """Move each word halfway to the mean of its synonyms (Faruqui et al. 2015), keeping its length.

    A line of the lexicon is a word, then its synonyms. Only words that are one token take part.
    Returns the new vectors and the number of words that moved.
    """
    from scipy.sparse import csr_array

    try:
        lines = [line.split() for line in Path(lexicon).read_text("utf-8-sig").split("\n")]
    except (OSError, UnicodeError) as error:
        raise NpsimError(f"Cannot read the lexicon {lexicon}: {error}") from error
    words = sorted({word for line in lines for word in line if word.isalpha()})
    pieces = vectors.tokenizer(words).tokens
    firsts = zip(words, pieces.values[pieces.starts[:-1]].tolist(), pieces.lengths, strict=True)
    row = {
        word: first
        for word, first, count in firsts
        if count == 1 and first != vectors.tokenizer.unknown
    }
    links = {
        (row[line[0]], row[other])
        for line in lines
        for other in line[1:]
        if line[0] in row and other in row
    }
    if not links:
        raise NpsimError(f"{lexicon} links no two words that the vectors have.")

    heads, others = np.array(sorted(links)).T
    degree, table = np.bincount(heads), vectors.table.astype(np.float32)
    mean_of = csr_array(
        (1 / degree[heads].astype(np.float32), (heads, others)), (len(table), len(table))
    )
    moved, norm = np.unique(heads), np.linalg.norm(table, axis=1, keepdims=True) + 1e-12
    original = table / norm
    unit = original.copy()
    for _ in range(rounds):
        unit[moved] = (original[moved] + mean_of[moved] @ unit) / 2
    table[moved] = (unit * norm / (np.linalg.norm(unit, axis=1, keepdims=True) + 1e-12))[moved]
    return Vectors(vectors.name, vectors.tokenizer, table.astype(vectors.table.dtype)), len(moved)
