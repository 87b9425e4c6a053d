"""An encoder and a decoder with attention, laid out as in Wu et al. 2016.

    k = the encoder's states                       a residual stack that reads both ways
    q = LSTM(previous token + the mean of k)       the decoder's first layer
    context = attention(q A, k)
    u = LSTMs([q, context])                        the rest of the decoder's stack
    out = tanh([q + u, context] O + o)
    loss = -Σ log softmax(out V + v)[next token]

In training the previous tokens are the true ones. So they are all known in advance, and each LSTM
is one call of the usual kernel. To the trainer, a pair is one text, its source and then its target,
and its key is the length of its source. Its "vector" is its loss.
"""

from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats, Ints, Ragged, Texts, distinct
from npsim.nn.cells import LSTMCell
from npsim.nn.layer import Dense, Linear, Saved
from npsim.nn.losses import Loss
from npsim.nn.network import Network
from npsim.nn.ops import add_rows, gather_backward, mean_weights, pool_backward, pool_forward
from npsim.nn.recurrent import Stack
from npsim.nn.spec import ModelSpec
from npsim.study.translation.attention import attention_backward, attention_forward

END = 0  # This token ends a target, and stands before its first token too.

type Tokens = list[int]


def as_pairs(sources: list[Tokens], targets: list[Tokens]) -> Texts:
    pairs = [[*source, END, *target, END] for source, target in zip(sources, targets, strict=True)]
    values = np.array([token for pair in pairs for token in pair])
    return Texts(
        Ragged(values, np.cumsum([0, *map(len, pairs)])), np.array(list(map(len, sources)))
    )


class PairBatch(NamedTuple):
    source: Batch
    previous: Ragged  # These are rows of source.x.
    following: Ints  # These are tokens.
    mask: Any  # This is the dropout on `out`. It is the input's in reverse, so other columns go.


class Translator(Network):
    def __init__(self, tokens: int, H: int, layers: int, rng: np.random.Generator) -> None:
        """The encoder has so many `layers`, and so has the decoder. All vectors have width H."""

        def stack(D: int, hidden: int, layers: int) -> Stack:
            spec = ModelSpec(
                hidden=hidden,
                layers=layers,
                bidirectional=hidden < H,
                skip_connections=True,
                forget_bias=1.0,
                init_scale=H**-0.5,
            )
            return Stack(LSTMCell, D, spec, rng)

        self.reader = stack(H, H // 2, layers)
        self.first = stack(H, H, 1)
        self.query = Linear(rng.normal(0, H**-0.5, (H, H)))
        self.rest = stack(2 * H, H, layers - 1)
        self.out = Dense(rng.normal(0, H**-0.5, (2 * H, H)))
        self.next_token = Linear(rng.normal(0, H**-0.5, (H, tokens)))

    def look_up(
        self, table: Floats, texts: Texts, mask: Floats | None = None, needs_dx: bool = False
    ) -> tuple[Any, Ints]:
        tokens, lengths = texts.tokens, texts.tokens.lengths
        used, rows = distinct(tokens.values, len(table))
        mask = np.ones(table.shape[1], table.dtype) if mask is None else mask
        place = np.arange(len(rows)) - tokens.starts[:-1].repeat(lengths)
        is_source = place < texts.keys.repeat(lengths)
        is_previous = ~is_source & (place < (lengths - 1).repeat(lengths))
        source = Batch(table[used] * mask, rows[is_source], _starts(texts.keys))
        previous = Ragged(rows[is_previous], _starts(lengths - texts.keys - 1))
        return PairBatch(source, previous, tokens.values[1:][is_previous[:-1]], mask[::-1]), used

    def read(self, source: Batch) -> tuple[Floats, Floats, Saved]:
        """-> k: (S, H), and each source's mean of it: (B, H)"""
        states, saved = self.reader.forward(source)
        pooling = states.x, states.rows, states.starts, mean_weights(states.starts, states.x)
        return states.x, pool_forward(*pooling), (saved, pooling)

    def encode(self, batch: Any) -> tuple[Encoded, Any]:
        """-> each pair's loss: (B, 1)"""
        source, previous, following, mask = batch
        starts = previous.starts
        k, mean, saved_read = self.read(source)
        x = source.x[previous.values] + mean.repeat(previous.lengths, axis=0)
        q, saved_first = _stack_forward(self.first, x, starts)
        query, saved_query = self.query.forward(q)
        attending = query, starts, k, source.starts
        context = attention_forward(*attending)
        u, saved_rest = _stack_forward(self.rest, np.hstack([q, context]), starts)
        out, saved_out = self.out.forward(np.hstack([q + u, context]))
        z, saved_z = self.next_token.forward(out * mask)
        losses, chances = surprise_forward(z, following)
        saved = saved_read, saved_first, saved_query, attending, saved_rest, saved_out, saved_z
        return Encoded(np.add.reduceat(losses, starts[:-1])[:, None]), (batch, chances, saved)

    def encode_backward(self, dencoded: Encoded, saved: Any) -> Floats:
        """The same steps in reverse. q was used three times, and context twice."""
        (source, previous, following, mask), chances, parts = saved
        saved_read, saved_first, saved_query, attending, saved_rest, saved_out, saved_z = parts
        dz = surprise_backward(dencoded.sentences.repeat(previous.lengths), chances, following)
        dout = self.next_token.backward(dz, saved_z) * mask
        du, dcontext = np.hsplit(self.out.backward(dout, saved_out), 2)
        dq, dcontext_by_rest = np.hsplit(_stack_backward(self.rest, du.copy(), saved_rest), 2)
        dquery, dk = attention_backward(dcontext + dcontext_by_rest, *attending)
        dq = dq + du + self.query.backward(dquery, saved_query)
        dx = _stack_backward(self.first, dq, saved_first)

        saved_reader, pooling = saved_read
        dk += pool_backward(np.add.reduceat(dx, previous.starts[:-1]), *pooling)[0]
        dtable = self.reader.backward(dk, saved_reader)
        add_rows(dtable, previous.values, dx)
        return dtable


def _starts(lengths: Ints) -> Ints:
    return np.append(0, lengths.cumsum())


def _stack_forward(stack: Stack, x: Floats, starts: Ints) -> tuple[Floats, Saved]:
    """Here every token has an input of its own, and gets a state of its own.  (N, D) -> (N, H)"""
    states, saved = stack.forward(Batch(x, np.arange(len(x)), starts))
    return states.x[states.rows], (states, saved)


def _stack_backward(stack: Stack, dh: Floats, saved: Saved) -> Floats:
    states, saved_stack = saved
    return stack.backward(gather_backward(dh, states.rows, len(states.x)), saved_stack)


def surprise_forward(z: Floats, wanted: Ints) -> tuple[Floats, Floats]:
    """-log softmax(z)[wanted]. z is large, so it is written over with the softmax.  -> (N,), z"""
    z -= z.max(axis=1, keepdims=True)
    own = z[np.arange(len(z)), wanted]
    totals = np.exp(z, out=z).sum(axis=1)
    z /= totals[:, None]
    return np.log(totals) - own, z


def surprise_backward(dlosses: Floats, chances: Floats, wanted: Ints) -> Floats:
    """The slope is the softmax, less 1 at the wanted token.  -> dz, in the place of `chances`"""
    chances[np.arange(len(chances)), wanted] -= 1
    chances *= dlosses[:, None]
    return chances


class Total(Loss):
    reads_vectors = True

    def forward(self, raw: Floats, targets: Floats) -> tuple[float, Floats]:
        return float(raw.sum()), raw

    def backward(self, raw: Floats) -> Floats:
        return np.ones_like(raw)
