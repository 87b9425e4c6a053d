"""One model learns four directions and English by itself. Then it translates, and reranks."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu import corpus_bleu

from npsim.model.builtin import built_in
from npsim.nn.arrays import Texts
from npsim.study.translation import tatoeba
from npsim.study.translation.beam import Trained, beam_search, log_chances
from npsim.study.translation.fitting import Recipe, fit
from npsim.study.translation.tatoeba import Data, Parallel, Wordpieces
from npsim.study.translation.translator import as_pairs
from npsim.study.translation.tuning import TUNERS, Lists, bleu_of

RECIPE = Recipe(width=256, layers=2, epochs=1, batch_size=64, lr=0.003, table_lr=0.02, dropout=0)
# So many pairs are taken for each direction. With no source, the model is one of English alone.
LESSONS = {
    ("deu", "eng"): 160_000,
    ("eng", "deu"): 80_000,
    ("fra", "eng"): 50_000,
    ("eng", "fra"): 70_000,
    ("", "eng"): 20_000,
}
BEAM, TUNINGS, PLOTTED = 10, 3, 150
FEATURES = ("forward", "reverse", "language model", "length", "similarity")
SIMILARITY_SCALE = 10  # A score spans 0 to 1, and this gives it a range like that of the others.


def lessons(data: Data, pieces: Wordpieces) -> Texts:
    sources, targets = [], []
    for (source, target), count in LESSONS.items():
        if source == "eng":
            pairs = data.train[target].reversed()
            texts, translations = pairs.sources[-count:], pairs.targets[-count:]
        elif source:
            texts, translations = (side[:count] for side in data.train[source])
        else:
            translations = data.train["fra"].targets[-count:]
            texts = [""] * len(translations)
        sources += pieces.sources(texts, into=target)
        targets += pieces.targets(translations)
    return as_pairs(sources, targets)


@dataclasses.dataclass
class System:
    model: Trained
    pieces: Wordpieces
    examples_seen: int
    threads: int

    def translate(self, texts: list[str], into: str) -> list[str]:
        found = beam_search(self.model, self.pieces.sources(texts, into), BEAM, self.threads)
        return [self.pieces.text(candidates[0].tokens) for candidates in found]

    def lists(self, pairs: Parallel) -> tuple[Lists, list[list[str]]]:
        """Each German text's candidates in the beam's order, with their FEATURES."""
        pieces, threads = self.pieces, self.threads
        found = beam_search(self.model, pieces.sources(pairs.sources, "eng"), BEAM, threads)
        candidates = [[pieces.text(each.tokens) for each in row] for row in found]
        tokens = [each.tokens for row in found for each in row]
        english = [text for row in candidates for text in row]
        german = [text for text in pairs.sources for _ in range(BEAM)]
        features = [
            [each.log_chance for row in found for each in row],
            log_chances(
                self.model, pieces.sources(english, "deu"), pieces.targets(german), threads
            ),
            log_chances(self.model, pieces.sources([""] * len(tokens), "eng"), tokens, threads),
            list(map(len, tokens)),
            SIMILARITY_SCALE * built_in("multilingual").score(german, english, threads),
        ]
        shaped = np.array(features, float).T.reshape(len(found), BEAM, len(FEATURES))
        return Lists.of(shaped, candidates, pairs.targets), candidates


def wordpieces(data: Data) -> Wordpieces:
    return Wordpieces([text for pairs in data.train.values() for side in pairs for text in side])


def trained(data: Data, checkpoint: Path, threads: int) -> System:
    pieces = wordpieces(data)
    examples = lessons(data, pieces)
    model = fit(examples, pieces.count, RECIPE, 0, threads, checkpoint)
    return System(model, pieces, RECIPE.epochs * len(examples), threads)


def run(checkpoint: Path, threads: int) -> dict[str, Any]:
    began, is_resumed = time.perf_counter(), checkpoint.exists()
    data = tatoeba.load()
    system = trained(data, checkpoint, threads)
    minutes = None if is_resumed else (time.perf_counter() - began) / 60
    (dev, _), (test, candidates) = system.lists(data.dev), system.lists(data.test)

    # Each tuning starts from the forward model alone, with a little noise.
    tuned = {}
    for name, tuner in TUNERS.items():
        rngs = map(np.random.default_rng, range(TUNINGS))
        starts = (
            (np.eye(len(FEATURES))[0] + rng.normal(0, 0.1, len(FEATURES)), rng) for rng in rngs
        )
        tuned[name] = [tuner(dev, *start) for start in starts]
    best = max((w for weights in tuned.values() for w in weights), key=dev.bleu)
    chosen = (test.features @ best).argmax(axis=1)

    german, french = data.bridged
    routes = {
        "zero-shot": system.translate(german, "fra"),
        "through English": system.translate(system.translate(german, "eng"), "fra"),
    }
    return {
        "minutes": minutes,
        "examples_seen": system.examples_seen,
        "beam": {
            name: bleu_of(each.counts[:, 0].sum(axis=0))
            for name, each in (("dev", dev), ("test", test))
        },
        "tuned": {
            name: {
                "dev": list(map(dev.bleu, weights)),
                "test": list(map(test.bleu, weights)),
                "weights": dict(
                    zip(FEATURES, np.mean([w / abs(w[0]) for w in weights], 0), strict=True)
                ),
            }
            for name, weights in tuned.items()
        },
        "plot": {
            "quality": test.quality[:PLOTTED].tolist(),
            "before": (test.features[:, :, 0] / (test.features[:, :, 3] + 1))[:PLOTTED].tolist(),
            "after": (test.features @ best)[:PLOTTED].tolist(),
        },
        "examples": [
            [data.test.sources[k], data.test.targets[k], candidates[k][0], candidates[k][chosen[k]]]
            for k in range(8)
        ],
        "routes": {
            name: {"bleu": corpus_bleu(texts, [french]).score, "example": [german[0], texts[0]]}
            for name, texts in routes.items()
        },
    }
