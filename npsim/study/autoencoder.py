"""The recursive autoencoder (Socher et al. 2011): a parent should give its two children back.

    p = tanh([u, v] W + b), scaled to length 1
    loss = |p R + r - [u, v]|²

Without the scaling, the network could win by making its parents tiny. It learns on balanced trees
over runs of four words, so the parents of one level are the children of the next.
"""

from typing import Any

import numpy as np

from npsim.nn.arrays import Floats
from npsim.nn.layer import Dense, Layer, Linear
from npsim.nn.ops import unit_backward, unit_forward
from npsim.nn.optimizers import Adam
from npsim.nn.stepper import ONE_ROW

WIDTH, RUN = 100, 4
STEPS, BATCH, LR = 1500, 64, 0.003


class Autoencoder(Layer):
    def __init__(self, D: int, rng: np.random.Generator) -> None:
        self.join = Dense(rng.normal(0, D**-0.5, (2 * D, D)))
        self.split = Linear(rng.normal(0, D**-0.5, (D, 2 * D)))

    def compose(self, u: Floats, v: Floats) -> Floats:
        return self.join.forward(np.hstack([u, v]))[0]

    def forward(self, leaves: Floats) -> tuple[float, list[Any]]:
        """leaves: (trees, RUN, D) -> the loss, summed over every parent"""
        trees, _, D = leaves.shape
        nodes, loss, saved = leaves.reshape(-1, D), 0.0, []
        while len(nodes) > trees:
            children = nodes.reshape(-1, 2 * D)
            joined, saved_join = self.join.forward(children)
            nodes, lengths = unit_forward(joined)
            guess, saved_split = self.split.forward(nodes)
            error = guess - children
            loss += float(np.vdot(error, error))
            saved.append((saved_join, nodes, lengths, saved_split, error))
        return loss, saved

    def backward(self, saved: list[Any]) -> None:
        """A child was used twice: as its parent's input, and as what the parent should give."""
        dchildren = np.zeros_like(saved[-1][1])
        for saved_join, nodes, lengths, saved_split, error in reversed(saved):
            dnodes = dchildren.reshape(nodes.shape) + self.split.backward(2 * error, saved_split)
            dchildren = self.join.backward(unit_backward(dnodes, nodes, lengths), saved_join)
            dchildren -= 2 * error


def trained(leaves: Floats) -> Autoencoder:
    rng = np.random.default_rng(0)
    network = Autoencoder(leaves.shape[2], rng)
    weights, grad = network.flatten()
    optimizer = Adam(weights[None])
    for step in range(STEPS):
        grad.fill(0)
        network.backward(network.forward(leaves[rng.integers(len(leaves), size=BATCH)])[1])
        optimizer.step(ONE_ROW, grad[None], 1 / BATCH, LR * (1 - step / STEPS))
    return network
