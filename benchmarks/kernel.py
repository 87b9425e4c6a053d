"""From the plain LSTM to the kernel, one idea at a time; and the kernel against the core's peak.

Each row is forward and backward over the same SICK batches, with GloVe, H=50 and one thread. The
slower rows run the real kernel with one idea taken out of its input or of its source.
"""

import functools
import inspect

import numpy as np
from numba import njit

from benchmarks.harness import race
from npsim.data.benchmarks import load_pairs
from npsim.data.downloads import fetch
from npsim.nn import lstm, lstm_numpy
from npsim.nn.arrays import distinct
from npsim.nn.cells import LSTMCell
from npsim.nn.layer import Linear
from npsim.nn.ops import dropout_mask, gather_backward
from npsim.nn.packing import pack
from npsim.nn.spec import ModelSpec
from npsim.runtime import jit
from npsim.runtime.threads import one_blas_thread
from npsim.text.vectors import load_vectors

H, BATCHES = 50, 30


def with_exact_tanh():
    source = inspect.getsource(lstm).replace("from npsim.runtime.jit import kernel", "")
    module = {"kernel": njit(**jit.OPTIONS), "__name__": "exact"}
    exec(source.replace("not isinstance(x, np.float32)", "True"), module)
    return module


def steps():
    rng, pairs = np.random.default_rng(0), load_pairs("sick", "train")
    vectors = load_vectors(fetch("vectors/glove.840B.300d.sick.txt"))
    tokens = vectors.tokenizer(pairs.take(rng.permutation(len(pairs))).texts()).tokens
    batches = [tokens.cut(60 * k, 60 * k + 60) for k in range(BATCHES)]
    mask = dropout_mask(rng, 300, 0.5)
    table, exact, fast = vectors.table * mask, with_exact_tanh(), vars(lstm)
    cell = LSTMCell(300, ModelSpec(hidden=H), rng)
    layer, U = cell.input, cell.U.value
    weights = {name: part.copy() for name, part in cell.by_gate().items()}

    def plain(batch):
        dU = 0
        for x in np.split(table[batch.values], batch.starts[1:-1]):
            h, saved = lstm_numpy.lstm_forward(x, weights)
            dU += lstm_numpy.lstm_backward(np.ones_like(h), x, weights, saved)["U_g"]
        return dU

    def kernel(batch, code=fast, once=False, share=False, kept=None):
        own = np.arange(len(batch.values))
        used, rows = distinct(batch.values, len(table)) if once else (batch.values, own)
        wx, saved = layer.forward(table[used], kept)
        spread = once and not share  # a row for each token, so that no two texts share a node
        inputs = wx[rows] if spread else wx
        packed = pack(own if spread else rows, batch.starts, len(inputs))
        states = code["lstm_forward"](inputs, U, packed)
        dh = gather_backward(np.ones((len(own), H), np.float32), packed.node, len(states.h))
        dwx, dU, _ = code["lstm_backward"](dh, states, U, packed, len(inputs))
        layer.backward(
            gather_backward(dwx, rows, len(wx)) if spread else dwx, saved, needs_dx=False
        )
        return dU[:, :H]

    ladder = {
        "plain NumPy, a text at a time": plain,
        "compiled; one product each for W, dW and dU": lambda batch: sum(
            kernel(batch.cut(b, b + 1), exact) for b in range(len(batch))
        ),
        "the whole batch, packed by time step": functools.partial(kernel, code=exact),
        "a tanh that vectorises": kernel,
        "W once per distinct token": functools.partial(kernel, once=True),
        "shared beginnings": functools.partial(kernel, once=True, share=True),
        "no work on dropped columns": functools.partial(
            kernel, once=True, share=True, kept=mask.nonzero()[0]
        ),
    }
    with one_blas_thread:
        for run in ladder.values():
            np.testing.assert_allclose(run(batches[0]), plain(batches[0]), rtol=1e-3, atol=1e-3)
        contenders = {
            name: lambda run=run: [run(batch) for batch in batches] for name, run in ladder.items()
        }
        seconds = race(contenders)
    for (name, total), previous in zip(seconds.items(), [None, *seconds.values()], strict=False):
        gain = f"{previous / total:.1f}x" if previous else ""
        print(f"| {name} | {gain} | {total / BATCHES * 1e3:.2f} ms |")


def peaks(repeats=50):
    """Each kernel's matrix products, as a share of what one core does on a large square matrix."""
    rng = np.random.default_rng(0)

    def random(*shape):
        return 0.05 * rng.standard_normal(shape, np.float32)

    square, V, D = random(1000, 1000), 230, 150
    for hidden, texts in ((32, 128), (50, 60), (256, 256)):
        K, x, dwx = 4 * hidden, random(V, D), random(V, 4 * hidden)
        layer, U = Linear(random(D, K)), random(hidden, K)
        packed = pack(rng.integers(V, size=10 * texts), np.arange(texts + 1) * 10, V)
        wx, saved = layer.forward(x)
        states = lstm.lstm_forward(wx, U, packed)
        dh, through_time = np.zeros_like(states.h), 2 * len(packed.row) * hidden * K
        kernels = {
            "x W": (functools.partial(layer.forward, x), 2 * V * D * K),
            "dW and dx": (functools.partial(layer.backward, dwx, saved), 4 * V * D * K),
            "forward": (functools.partial(lstm.lstm_forward, wx, U, packed), through_time),
            "backward": (
                functools.partial(lstm.lstm_backward, dh, states, U, packed, V),
                2 * through_time,
            ),
        }
        runs = {
            name: lambda run=run: [run() is None for _ in range(repeats)]
            for name, (run, _) in kernels.items()
        }
        with one_blas_thread:
            seconds = race(runs | {"peak": lambda: square @ square}, 3)
        peak = 2e9 / seconds["peak"]
        shares = (
            f"{name} {flops * repeats / seconds[name] / peak:.0%}"
            for name, (_, flops) in kernels.items()
        )
        print(f"| H={hidden}, {texts} texts | | {', '.join(shares)} of {peak / 1e9:.0f} GFLOP/s |")
