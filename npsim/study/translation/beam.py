"""Beam search: keep each source's few likeliest beginnings, and make them a token longer.

Here the next token is not known in advance, so the decoder must go a step at a time. The rows of
all arrays are the beginnings that are still alive, source after source.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from npsim.nn.arrays import Batch, Floats
from npsim.nn.cells import LSTMCell
from npsim.nn.lstm_numpy import lstm_forward
from npsim.nn.recurrent import Stack
from npsim.runtime.chunks import chunks
from npsim.runtime.threads import run_all
from npsim.study.translation.attention import attention_forward
from npsim.study.translation.translator import END, Tokens, Translator, as_pairs

SOURCES_AT_ONCE = 50


class Trained(NamedTuple):
    network: Translator
    table: Floats


class Candidate(NamedTuple):
    tokens: Tokens
    log_chance: float


def beam_search(
    model: Trained, sources: list[Tokens], width: int, threads: int
) -> list[list[Candidate]]:
    """Each source's candidates, with the highest log chance for each token first."""
    parts = run_all(
        lambda part: _search(model, part, width), list(chunks(sources, SOURCES_AT_ONCE)), threads
    )
    return [
        sorted(found, key=lambda each: -each.log_chance / (len(each.tokens) + 1))
        for part in parts
        for found in part
    ]


def _search(model: Trained, sources: list[Tokens], width: int) -> list[list[Candidate]]:
    network, table = model
    k_starts = np.cumsum([0, *map(len, sources)])
    k, mean, _ = network.read(
        Batch(table[np.concatenate(sources)], np.arange(k_starts[-1]), k_starts)
    )
    longest = 4 * np.diff(k_starts) + 30
    finished: list[list[Candidate]] = [[] for _ in sources]

    owner, log_chances = np.arange(len(sources)), np.zeros(len(sources), table.dtype)
    tokens = np.full((len(sources), 1), END)
    states = np.zeros((1 + len(network.rest.levels), 2, *mean.shape), table.dtype)  # h and c
    while len(owner):
        starts = owner.searchsorted(np.arange(len(sources) + 1))
        q = _one_step(network.first, table[tokens[:, -1]] + mean[owner], states[:1])
        context = attention_forward(network.query.forward(q)[0], starts, k, k_starts)
        u = _one_step(network.rest, np.hstack([q, context]), states[1:])
        out, _ = network.out.forward(np.hstack([q + u, context]))
        longer = log_chances[:, None] + log_softmax(network.next_token.forward(out)[0], axis=1)

        kept = []
        for b in np.unique(owner).tolist():
            choices = longer[starts[b] : starts[b + 1]]
            if tokens.shape[1] > longest[b]:
                choices = choices[:, : END + 1]
            for row, token in _highest(choices, width - len(finished[b])):
                row += starts[b]
                if token == END:
                    finished[b].append(Candidate(tokens[row, 1:].tolist(), float(longer[row, END])))
                else:
                    kept.append((row, token))
        rows, chosen = np.array(kept, np.int64).reshape(-1, 2).T
        owner, log_chances, states = owner[rows], longer[rows, chosen], states[:, :, rows]
        tokens = np.column_stack([tokens[rows], chosen])
    return finished


def _highest(values: Floats, count: int) -> Iterator[tuple[int, int]]:
    count = min(count, values.size)
    places = np.argpartition(values, -count, axis=None)[-count:]
    return (divmod(place, values.shape[1]) for place in places.tolist())


def _one_step(stack: Stack, x: Floats, states: Floats) -> Floats:
    """It updates `states`. The kernel always starts from zero, so the plain LSTM does this."""
    for level, (h, c) in zip(stack.levels, states, strict=True):
        (cell,) = level.cells
        assert isinstance(cell, LSTMCell)
        new_h, steps = lstm_forward(x[None], cell.by_gate(), h, c)
        h[:], c[:] = new_h[0], steps[0].c
        x = x + h if level.skip else h.copy()
    return x


def log_chances(
    model: Trained, sources: list[Tokens], targets: list[Tokens], threads: int
) -> Floats:
    """log P(target | source), for targets that are given."""
    network, table = model

    def work(rows: list[int]) -> Floats:
        pairs = as_pairs([sources[row] for row in rows], [targets[row] for row in rows])
        return -network.encode(network.look_up(table, pairs)[0])[0].sentences.ravel()

    return np.concatenate(run_all(work, list(chunks(range(len(sources)), 100)), threads))
