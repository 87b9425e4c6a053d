"""One training step: forward, loss, backward, clip, update.

A large batch is cut into shards, one for each thread. Each shard goes through its own replica of
the network, which shares the weights but has its own gradient. The loss sees the whole batch.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from npsim.errors import UsageError
from npsim.nn.arrays import Encoded, Floats, Ints, Texts, distinct, joined
from npsim.nn.heads import Head
from npsim.nn.layer import Layer, Saved
from npsim.nn.losses import Loss
from npsim.nn.network import EncodeSaved, Network
from npsim.nn.ops import gather_backward
from npsim.nn.optimizers import Optimizer, clip_factor
from npsim.runtime.threads import run_all

# Each shard's thread must fetch the new weights, so the best number of shards grows only with the
# root of the work, which is tokens times parameters. Two shards pay from four times this much.
SHARD_WORK = 30_000_000
# An optimiser updates rows of a matrix, so it sees the dense weights as a matrix of one row.
ONE_ROW = np.zeros(1, np.int64)
NO_ROWS = np.zeros(0, np.int64)


class Examples(NamedTuple):
    """What one step learns from. Pair p compares text left[p] with text right[p].

    Both count within `texts`, from 0.
    """

    texts: Texts
    left: Ints
    right: Ints
    targets: Floats  # This has an entry or a row for each example. The loss says what it means.

    def check(self) -> None:
        """The kernels check no bounds, so a wrong number would crash Python."""
        sides = np.concatenate([self.left, self.right])
        if len(self.left) != len(self.right) or ((sides < 0) | (sides >= len(self.texts))).any():
            raise UsageError(
                "An objective's `left` and `right` must be of one length, and count within the "
                f"batch's own {len(self.texts)} texts, from 0."
            )


class Gradient(NamedTuple):
    """The gradient of the loss, which is summed over a batch."""

    loss: float
    dense: Floats  # This is shaped like `Stepper.weights`.
    rows: Ints  # (V,) the rows of the table that the batch used
    table: Floats  # (V, D) their gradient; V is 0 for a frozen table


class Trainable(Layer):
    """All that has dense parameters: a network and its loss."""

    def __init__(self, network: Network, loss: Loss) -> None:
        self.network = network
        self.loss = loss


class Shard(NamedTuple):
    """Some of a batch's texts, after the encoder."""

    network: Network
    table_rows: Ints
    encoded: Encoded
    saved: EncodeSaved


class Comparison(NamedTuple):
    """Some of a batch's pairs, after the head."""

    head: Head
    pairs: slice
    texts: slice  # These are the texts that the head was given,
    tokens: slice  # and these are their tokens.
    raw: Floats
    saved: Saved


class Stepper:
    def __init__(
        self,
        trainable: Trainable,
        table: Floats,
        optimizer: type[Optimizer],
        train_table: bool = False,
        threads: int = 1,
    ) -> None:
        self.trainable = trainable
        self.table = table
        self.train_table = train_table
        self.threads = threads
        self.weights, grad = trainable.flatten(table.dtype)
        self.replicas = [trainable.network]
        self.grads = [grad]  # Each replica adds into one of these.
        self.dense_optimizer = optimizer(self.weights[None])
        self.table_optimizer = optimizer(table) if train_table else None

    def step(
        self, examples: Examples, mask: Floats | None, lr: float, table_lr: float, clip: float
    ) -> float:
        """Learn from one batch, and return its summed loss. A non-finite one changes nothing."""
        gradient = self.gradient(examples, mask)
        squares = gradient.dense.dot(gradient.dense) + np.vdot(gradient.table, gradient.table)
        if not math.isfinite(gradient.loss + squares):
            raise FloatingPointError("the loss or its gradient is not finite")

        # The optimisers follow the mean gradient, cut down to a length of at most `clip`.
        count = len(examples.targets)
        scale = clip_factor(math.sqrt(squares) / count, clip) / count
        self.dense_optimizer.step(ONE_ROW, gradient.dense[None], scale, lr)
        if self.table_optimizer:
            self.table_optimizer.step(gradient.rows, gradient.table, scale, table_lr)
        return gradient.loss

    def gradient(self, examples: Examples, mask: Floats | None = None) -> Gradient:
        """Encoder, head and loss, and then the same three in reverse."""
        examples.check()
        loss = self.trainable.loss
        shards = self._encode(examples.texts, mask)
        encoded = Encoded.join([shard.encoded for shard in shards])
        for grad in self.grads:
            grad.fill(0)
        if loss.reads_vectors:
            total, saved_loss = loss.forward(encoded.sentences, examples.targets)
            dencoded = Encoded(loss.backward(saved_loss))
        else:
            comparisons = self._compare(encoded, examples, len(shards))
            raw = joined([comparison.raw for comparison in comparisons])
            total, saved_loss = loss.forward(raw, examples.targets)
            dencoded = self._compare_backward(loss.backward(saved_loss), comparisons, encoded)
        rows, dtable = self._encode_backward(dencoded, shards, mask)
        for grad in self.grads[1 : len(shards)]:
            self.grads[0] += grad
        return Gradient(total, self.grads[0], rows, dtable)

    def _encode(self, texts: Texts, mask: Floats | None) -> list[Shard]:
        parts = self._split(texts)
        while len(self.replicas) < len(parts):
            replica = self.trainable.copy()
            self.replicas.append(replica.network)
            self.grads.append(replica.bind(self.weights))

        def encode(k: int) -> Shard:
            network = self.replicas[k]
            batch, table_rows = network.look_up(self.table, parts[k], mask, self.train_table)
            return Shard(network, table_rows, *network.encode(batch))

        return run_all(encode, range(len(parts)), len(parts))

    def _encode_backward(
        self, dencoded: Encoded, shards: list[Shard], mask: Floats | None
    ) -> tuple[Ints, Floats]:
        """-> the rows of the table that were used, and their gradient"""
        dparts = dencoded.split([shard.encoded for shard in shards])

        def backward(k: int) -> Floats:
            return shards[k].network.encode_backward(dparts[k], shards[k].saved)

        dxs = run_all(backward, range(len(shards)), len(shards))
        if not self.train_table:
            return NO_ROWS, self.table[NO_ROWS]
        rows, dtable = joined([shard.table_rows for shard in shards]), joined(dxs)
        if len(shards) > 1:  # A row that several shards used gets the sum of their gradients.
            rows, places = distinct(rows, len(self.table))
            dtable = gather_backward(dtable, places, len(rows))
        if mask is not None:
            dtable *= mask
        return rows, dtable

    def _compare(self, encoded: Encoded, examples: Examples, shards: int) -> list[Comparison]:
        """Only a head that reads tokens is slow enough to be worth several threads."""
        P = len(examples.left)
        count = min(shards, P) if self.trainable.network.head.needs_tokens else 1

        starts = examples.texts.tokens.starts

        def compare(k: int) -> Comparison:
            pairs = slice(P * k // count, P * (k + 1) // count)
            left, right = examples.left[pairs], examples.right[pairs]
            head, texts, part = self.replicas[k].head, examples.texts, encoded
            first, last = 0, len(texts)
            if count > 1:  # A head works on every token that it gets, so it gets only its own.
                first, last = min(left.min(), right.min()), max(left.max(), right.max()) + 1
                part = encoded.cut(slice(first, last), slice(starts[first], starts[last]))
                texts, left, right = texts.cut(first, last), left - first, right - first
            raw, saved = head.forward(part, head.reads(texts), left, right)
            tokens = slice(starts[first], starts[last])
            return Comparison(head, pairs, slice(first, last), tokens, raw, saved)

        return run_all(compare, range(count), count)

    def _compare_backward(
        self, draw: Floats, comparisons: list[Comparison], encoded: Encoded
    ) -> Encoded:
        def backward(comparison: Comparison) -> Encoded:
            return comparison.head.backward(draw[comparison.pairs], comparison.saved)

        dparts = run_all(backward, comparisons, len(comparisons))
        if len(dparts) == 1:
            return dparts[0]
        dencoded = Encoded(np.zeros_like(encoded.sentences), np.zeros_like(encoded.tokens))
        for comparison, dpart in zip(comparisons, dparts, strict=True):
            dencoded.sentences[comparison.texts] += dpart.sentences
            dencoded.tokens[comparison.tokens] += dpart.tokens
        return dencoded

    def _split(self, texts: Texts) -> list[Texts]:
        """Shards of about equal length. Timing plays no part, so that runs repeat bit for bit."""
        starts = texts.tokens.starts
        work = int(starts[-1]) * len(self.weights)
        count = min(self.threads, math.isqrt(work // SHARD_WORK))
        if count <= 1:
            return [texts]
        cuts = np.unique(starts.searchsorted(np.linspace(0, starts[-1], count + 1)))
        return [texts.cut(first, last) for first, last in itertools.pairwise(cuts)]
