"""Finish a head with a weight for each dimension. Once it is right, this file trains with it.

    raw = exp(-sum of w (a - b)²)

A text may stand in several pairs, so its gradients must add up: dy[left] += ... would count it
once, and np.add.at(dy, left, ...) does not.
"""

import numpy as np

import npsim
from exercises import require
from npsim.nn.arrays import Encoded
from npsim.nn.heads import Head
from npsim.nn.layer import Parameter


class Gaussian(Head):
    def __init__(self, K, spec, rng):
        self.w = Parameter(np.ones(K))

    def forward(self, encoded, texts, left, right):
        y = encoded.sentences  # (B, K)
        gap = y[left] - y[right]  # (P, K)
        raw = np.exp(-(gap**2) @ self.w.value)
        return raw, (y, left, right, gap, raw)

    def backward(self, draw, saved):
        """Add into self.w.grad, and return the gradient of y.  draw: (P,)"""
        y, left, right, gap, raw = saved
        return Encoded(np.zeros_like(y))  # YOUR CODE


def main(head):
    npsim.register_head("gaussian", head)
    require(npsim.gradcheck(head="gaussian")["head gaussian"])
    best = max(epoch["dev"] for epoch in npsim.train(head="gaussian").history)
    print(f"Trained on the bundled sample: dev pearson {best:.3f}")


if __name__ == "__main__":
    main(Gaussian)
