"""Is `explain` faithful? Delete the word that it ranks highest, and a random word, and compare."""

import numpy as np

import npsim
from npsim.data.benchmarks import load_pairs


def deletion_effects(model, pairs):
    """How far each pair's score moves without its top word, and without a random one."""
    rng, moves = np.random.default_rng(0), []
    for a, b in pairs:
        result = model.explain(a, b)
        words, split = result.a + result.b, len(result.a)
        for deleted in (np.argmax([word.importance for word in words]), rng.integers(len(words))):
            left = [word.text * int(k != deleted) for k, word in enumerate(words)]
            moves.append(
                abs(model.score(" ".join(left[:split]), " ".join(left[split:])) - result.score)
            )
    return np.reshape(moves, (-1, 2)).T


if __name__ == "__main__":
    dev = load_pairs("stsb", "dev")
    dev = dev.take(np.random.default_rng(0).permutation(len(dev))[:200])
    for preset in ("untrained", "paper", "default", "best"):
        model = (
            npsim.load("mean")
            if preset == "untrained"
            else npsim.train("stsb", preset=preset, from_model="mean")
        )
        top, random = deletion_effects(model, zip(dev.a, dev.b, strict=True))
        print(f"{preset}: top word {top.mean():.3f}, random word {random.mean():.3f}")
