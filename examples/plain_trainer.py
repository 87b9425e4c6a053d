"""The whole Manhattan LSTM trainer in plain NumPy: python examples/plain_trainer.py

It learns to score pairs of support tickets. Without dropout, npsim's own trainer takes the same
steps. The numbers in the comments are those of docs/backpropagation.md.

A text is an array x: (T, D), with a fixed vector for each of its T tokens. The LSTM reads it, and
its last state h: (H,) stands for the text. `dw` is the gradient of the loss with respect to `w`.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import npsim
from npsim.nn.lstm_numpy import lstm_backward, lstm_forward

Array = NDArray[np.float64]
Weights = dict[str, Array]

HIDDEN = 16
BATCH_SIZE = 30
LEARNING_RATE = 0.01
CLIP = 1.0


class Pair(NamedTuple):
    a: Array
    b: Array
    label: float  # This runs from 0, for unrelated texts, to 1 for the same meaning.


def initial_weights(D: int, H: int, rng: np.random.Generator) -> Weights:
    weights = {}
    for gate in "ifgo":
        weights[f"W_{gate}"] = rng.normal(0, 0.02, (D, H))
        weights[f"U_{gate}"] = rng.normal(0, 0.02, (H, H))
        weights[f"b_{gate}"] = np.zeros(H)
    weights["b_f"] += 2.5  # The cell starts by keeping most of what it has read.
    return weights


def score(pair: Pair, weights: Weights) -> float:
    h_a, _ = lstm_forward(pair.a, weights)
    h_b, _ = lstm_forward(pair.b, weights)
    return np.exp(-np.abs(h_a[-1] - h_b[-1]).sum())


def loss_and_gradient(pair: Pair, weights: Weights) -> tuple[float, Weights]:
    # Forward. One LSTM reads both texts.
    h_a, saved_a = lstm_forward(pair.a, weights)
    h_b, saved_b = lstm_forward(pair.b, weights)
    gap = h_a[-1] - h_b[-1]
    d = np.abs(gap).sum()  # (10)
    similarity = np.exp(-d)  # (11)
    loss = (similarity - pair.label) ** 2  # (12)

    # Backward. These are the same steps in reverse.
    dsimilarity = 2 * (similarity - pair.label)  # (12')
    dd = -similarity * dsimilarity  # (11')
    dgap = dd * np.sign(gap)  # (10')
    dh_a, dh_b = np.zeros_like(h_a), np.zeros_like(h_b)
    dh_a[-1] = dgap  # Only the last states were used.
    dh_b[-1] = -dgap
    from_a = lstm_backward(dh_a, pair.a, weights, saved_a)
    from_b = lstm_backward(dh_b, pair.b, weights, saved_b)

    # Each weight was used for both texts, so it gets the sum of both gradients.
    return loss, {name: from_a[name] + from_b[name] for name in weights}


def clipped(gradient: Weights, limit: float) -> Weights:
    """Shorten the gradient, taken as one long vector, to a length of at most `limit`."""
    length = np.sqrt(sum((dw**2).sum() for dw in gradient.values()))
    if length <= limit:
        return gradient
    return {name: dw * (limit / length) for name, dw in gradient.items()}


class Adam:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.m = {name: np.zeros_like(w) for name, w in weights.items()}
        self.v = {name: np.zeros_like(w) for name, w in weights.items()}
        self.t = 0

    def step(self, gradient: Weights, lr: float) -> None:
        self.t += 1
        for name, dw in gradient.items():
            self.m[name] = 0.9 * self.m[name] + 0.1 * dw  # (13)
            self.v[name] = 0.999 * self.v[name] + 0.001 * dw**2  # (14)
            # Both means started at zero, and these divisions make up for that.
            m = self.m[name] / (1 - 0.9**self.t)
            v = self.v[name] / (1 - 0.999**self.t)
            self.weights[name] -= lr * m / (np.sqrt(v) + 1e-8)  # (15)


def train_step(batch: list[Pair], adam: Adam, clip: float = CLIP) -> float:
    """Move the weights against the batch's mean gradient, and return its summed loss."""
    total = 0.0
    mean_gradient = {name: np.zeros_like(w) for name, w in adam.weights.items()}
    for pair in batch:
        loss, gradient = loss_and_gradient(pair, adam.weights)
        total += loss
        for name, dw in gradient.items():
            mean_gradient[name] += dw / len(batch)
    adam.step(clipped(mean_gradient, clip), LEARNING_RATE)
    return total


def read_sample() -> list[Pair]:
    """npsim lends its sample, its tokeniser and its token vectors."""
    vectors = npsim.load("mean").vectors

    def as_array(text: str) -> Array:
        rows = vectors.tokenizer([text]).tokens.values
        x = vectors.table[rows].astype(np.float64)
        return x / np.linalg.norm(x, axis=1, keepdims=True)

    with open(Path(npsim.__file__).parent / "data" / "sample.tsv", encoding="utf-8") as file:
        _, *rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    return [Pair(as_array(a), as_array(b), int(grade) / 5) for a, b, grade in rows]


def main(epochs: int = 6) -> list[float]:
    """Train, and return the correlation with the held-out labels after each epoch."""
    rng = np.random.default_rng(0)
    pairs = read_sample()
    train, dev = pairs[:780], pairs[780:]
    weights = initial_weights(pairs[0].a.shape[1], HIDDEN, rng)
    adam = Adam(weights)
    correlations = []
    for epoch in range(1, epochs + 1):
        shuffled = [train[k] for k in rng.permutation(len(train))]
        total = 0.0
        for first in range(0, len(train), BATCH_SIZE):
            total += train_step(shuffled[first : first + BATCH_SIZE], adam)
        scores = [score(pair, weights) for pair in dev]
        correlations.append(np.corrcoef(scores, [pair.label for pair in dev])[0, 1])
        print(f"epoch {epoch}  loss {total / len(train):.4f}  dev pearson {correlations[-1]:.3f}")
    return correlations


if __name__ == "__main__":
    main()
