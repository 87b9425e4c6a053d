"""Attention: each query takes a weighted mean of its source's states.

    s = q kᵀ / √H        (queries, tokens) how well each state k suits each query q
    a = softmax(s)       row by row
    context = a k

Sentence b has the queries from q_starts[b] and the states from k_starts[b], up to the next's.
"""

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel


@kernel
def attention_forward(q: Floats, q_starts: Ints, k: Floats, k_starts: Ints) -> Floats:
    """q: (N, H); k: (S, H) -> context: (N, H)"""
    context = np.empty_like(q)
    for b in range(len(q_starts) - 1):
        asking, source = slice(q_starts[b], q_starts[b + 1]), slice(k_starts[b], k_starts[b + 1])
        if q_starts[b] < q_starts[b + 1]:
            context[asking] = _weights(q[asking], k[source]) @ k[source]
    return context


@kernel
def attention_backward(
    dcontext: Floats, q: Floats, q_starts: Ints, k: Floats, k_starts: Ints
) -> tuple[Floats, Floats]:
    """k was used twice, as what is weighed and as what is taken.  -> dq: (N, H), dk: (S, H)"""
    dq, dk = np.empty_like(q), np.empty_like(k)
    scale = q.dtype.type(q.shape[1] ** -0.5)
    for b in range(len(q_starts) - 1):
        asking, source = slice(q_starts[b], q_starts[b + 1]), slice(k_starts[b], k_starts[b + 1])
        a = _weights(q[asking], k[source])  # It is cheaper to compute again than to keep.
        da = dcontext[asking] @ k[source].T
        # A row of a adds up to 1, so only the part of da above its weighted mean counts.
        ds = a * (da - (a * da).sum(axis=1).reshape(-1, 1))
        dq[asking] = scale * ds @ k[source]
        dk[source] = scale * ds.T @ q[asking] + a.T @ dcontext[asking]
    return dq, dk


@kernel
def _weights(q: Floats, k: Floats) -> Floats:
    a = q @ k.T * q.dtype.type(q.shape[1] ** -0.5)
    for row in a:
        row[:] = np.exp(row - row.max())
        row /= row.sum()
    return a
