"""One training step: forward, loss, backward, clip, update."""

import math
from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints, Texts, distinct
from npsim.nn.layer import Layer
from npsim.nn.losses import Loss
from npsim.nn.network import Network
from npsim.nn.ops import gather_backward
from npsim.nn.optimizers import clip_factor
from npsim.nn.threads import run_all

# Threads take turns at each shard's Python, so the best number of shards grows only with the root
# of the work (tokens times parameters). Two pay from four times this much.
SHARD_WORK = 60_000_000
ONE_ROW = np.zeros(1, np.int64)


class Gradient(NamedTuple):
    """Of the loss summed over a batch."""

    loss: float
    dense: Floats  # like `Stepper.weights`
    rows: Ints  # (V,) the rows of the table that the batch used
    table: Any  # (V, D) their gradient, or None for a frozen table


class Objective(Layer):
    """A network and its loss."""

    def __init__(self, network: Network, loss: Loss) -> None:
        self.network, self.loss = network, loss


class Stepper:
    def __init__(
        self,
        objective: Objective,
        table: Floats,
        optimizer: Any,
        train_table: bool = False,
        threads: int = 1,
    ) -> None:
        self.objective, self.table, self.train_table = objective, table, train_table
        self.threads = 1 if objective.loss.ranking else threads  # ranking needs the whole batch
        self.weights, grad = objective.flatten(table.dtype)
        self.replicas = [(objective, grad)]  # one a thread: the same weights, a gradient each
        self.dense_optimizer = optimizer(self.weights[None])
        self.table_optimizer = optimizer(table) if train_table else None

    def step(
        self, texts: Texts, labels: Floats, mask: Any, lr: float, table_lr: float, clip: float
    ) -> float:
        """Learn from one batch and return its summed loss. A non-finite one changes nothing."""
        loss, dense, rows, dtable = self.gradient(texts, labels, mask)
        squares = dense.dot(dense) + (np.vdot(dtable, dtable) if self.train_table else 0)
        if not math.isfinite(loss + squares):
            raise FloatingPointError("the loss or its gradient is not finite")
        scale = clip_factor(math.sqrt(squares) / len(labels), clip) / len(labels)
        self.dense_optimizer.step(ONE_ROW, dense[None], scale, lr)
        if self.table_optimizer:
            self.table_optimizer.step(rows, dtable, scale, table_lr)
        return loss

    def gradient(self, texts: Texts, labels: Floats, mask: Floats | None = None) -> Gradient:
        """Split the batch by its size alone, never by timing, so that runs repeat bit for bit."""
        work = len(texts.tokens.values) * len(self.weights)
        shards = min(self.threads, len(labels), math.isqrt(work // SHARD_WORK))
        if shards <= 1:
            return self._shard(0, texts, labels, mask)
        while len(self.replicas) < shards:
            replica = self.objective.copy()
            self.replicas.append((replica, replica.bind(self.weights)))
        ends = texts.tokens.starts[::2]
        cuts = np.unique(ends.searchsorted(np.linspace(0, ends[-1], shards + 1)))

        def shard(k: int) -> Gradient:
            first, last = cuts[k], cuts[k + 1]
            return self._shard(k, texts.cut(2 * first, 2 * last), labels[first:last], mask)

        parts = run_all(shard, range(len(cuts) - 1), shards)
        dense, dtable = parts[0].dense, None
        for part in parts[1:]:
            dense += part.dense
        rows, places = distinct(np.concatenate([part.rows for part in parts]), len(self.table))
        if self.train_table:
            dtable = gather_backward(np.vstack([part.table for part in parts]), places, len(rows))
        return Gradient(sum(part.loss for part in parts), dense, rows, dtable)

    def _shard(self, k: int, texts: Texts, labels: Floats, mask: Floats | None) -> Gradient:
        objective, grad = self.replicas[k]
        network, criterion = objective.network, objective.loss
        batch, rows = network.look_up(self.table, texts, mask, self.train_table)
        raw, saved_network = network.forward(batch, texts, *criterion.pairs(len(labels)))
        loss, saved_loss = criterion.forward(raw, labels, texts.keys)

        grad.fill(0)
        dx = network.backward(criterion.backward(saved_loss), saved_network)
        if self.train_table and mask is not None:
            dx *= mask
        return Gradient(loss, grad, rows, dx if self.train_table else None)
