"""The kernel against its plain twin, and the checker against bugs planted in that twin."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradcheck.strategies import batches, widths
from npsim import check_gradients
from npsim.inspection.pieces import WORDS, make_texts
from npsim.nn import lstm, lstm_numpy
from npsim.nn.ops import gather_backward
from npsim.nn.packing import pack


def random_weights(rng, D, H):
    shapes = {"W": (D, H), "U": (H, H), "b": (H,)}
    return {
        f"{name}_{k}": rng.normal(0, 0.6, shape) for name, shape in shapes.items() for k in "ifgo"
    }


def check_source(source):
    module, rng = {}, np.random.default_rng(0)
    exec(source, module)

    def forward(arrays):
        return module["lstm_forward"](arrays["x"], arrays)

    return check_gradients(
        lambda arrays: forward(arrays)[0],
        lambda arrays, dh: module["lstm_backward"](dh, arrays["x"], arrays, forward(arrays)[1]),
        random_weights(rng, 4, 3) | {"x": rng.normal(size=(5, 4))},
    )


def test_the_plain_lstm_passes():
    assert check_source(inspect.getsource(lstm_numpy)).ok


@pytest.mark.parametrize(
    ("right", "planted", "named", "spared"),
    [
        ("dc_next = dc * f ", "dc_next = dc ", "W_f", None),
        ("dz_f = dc * c_prev * f * (1 - f)", "dz_f = 0 * dc", "b_f", None),
        ("dz_g = dc * i * (1 - g**2)", "dz_g = -dc * i * (1 - g**2)", "W_g", None),
        ("np.outer(h_prev, dz)", "np.outer(o * np.tanh(c), dz)", "U_i", "W_i"),
        ("np.outer(x[t], dz)", "np.outer(x[t - 1], dz)", "W_o", "U_o"),
    ],
    ids=[
        "no forget gate in time",
        "dropped forget term",
        "wrong sign",
        "h off by one",
        "x off by one",
    ],
)
def test_a_planted_bug_is_caught_and_named(right, planted, named, spared):
    source = inspect.getsource(lstm_numpy)
    assert source.count(right) == 1
    report = check_source(source.replace(right, planted))
    assert named in report.wrong and spared not in report.wrong
    assert f"{named}[" in str(report)


@given(
    tokens=batches,
    D=widths,
    H=st.integers(1, 40),
    reverse=st.booleans(),
    seed=st.integers(0, 2**31),
)
def test_the_kernel_equals_the_plain_lstm(tokens, D, H, reverse, seed):
    rng, texts = np.random.default_rng(seed), make_texts(tokens).tokens
    weights, table = random_weights(rng, D, H), rng.normal(size=(WORDS, D))
    W, U, b = (np.hstack([weights[f"{name}_{k}"] for k in "gifo"]) for name in "WUb")
    dh_tokens = rng.normal(size=(len(texts.values), H))

    packed = pack(texts.values, texts.starts, WORDS, reverse)
    states = lstm.lstm_forward(table @ W + b, U, packed)
    h = states.h
    dh = gather_backward(dh_tokens, packed.node, len(h))
    dwx, dU, _ = lstm.lstm_backward(dh, states, U, packed, WORDS)

    total = dict.fromkeys(weights, 0)
    for start, end in zip(texts.starts, texts.starts[1:], strict=False):
        places = np.arange(start, end)[:: -1 if reverse else 1]
        x = table[texts.values[places]]
        plain_h, steps = lstm_numpy.lstm_forward(x, weights)
        np.testing.assert_allclose(h[packed.node[places]], plain_h, atol=1e-12)
        grads = lstm_numpy.lstm_backward(dh_tokens[places], x, weights, steps)
        total = {name: value + grads[name] for name, value in total.items()}
    for name, fast in {"W": table.T @ dwx, "U": dU, "b": dwx.sum(axis=0)}.items():
        np.testing.assert_allclose(
            fast, np.hstack([total[f"{name}_{k}"] for k in "gifo"]), atol=1e-10
        )


def test_packing_matches_its_own_example():
    texts = make_texts([(0, 1, 2), (0, 1, 3), (4, 5)]).tokens
    packed = pack(texts.values, texts.starts, 6)
    assert packed.steps.tolist() == [1, 3, 5, 7]
    assert packed.parent.tolist() == [0, 0, 0, 1, 2, 3, 3]
    assert packed.node.tolist() == [1, 3, 5, 1, 3, 6, 2, 4]


def test_the_fast_tanh_is_as_good_as_float32():
    x = np.concatenate([np.linspace(-12, 12, 20_001), np.logspace(-20, 0, 200)]).astype(np.float32)
    np.testing.assert_allclose(
        [lstm.tanh(value) for value in x], np.tanh(x.astype(float)), rtol=4e-7
    )
