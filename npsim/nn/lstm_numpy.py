"""The LSTM in plain NumPy, one text at a time. It teaches, and checks, the kernel in lstm.py.

x: (T, D) holds a text's token vectors. For each gate k in i, f, g, o, `weights` holds
W_k: (D, H), U_k: (H, H) and b_k: (H,). The candidate cell that the papers write as c̃ is g here.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Step(NamedTuple):
    """What one step saves for the backward pass. Each has the shape (H,)."""

    i: Array
    f: Array
    g: Array
    o: Array
    c: Array
    c_prev: Array
    h_prev: Array


def sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


def lstm_forward(
    x: Array, weights: dict[str, Array], h_start: Any = 0, c_start: Any = 0
) -> tuple[Array, list[Step]]:
    """x: (T, D) -> h: (T, H), and what each step saves for the backward pass."""
    w = weights
    zeros = np.zeros_like(w["b_i"])
    h_prev, c_prev = zeros + h_start, zeros + c_start
    states, saved = [], []
    for x_t in x:
        i = sigmoid(x_t @ w["W_i"] + h_prev @ w["U_i"] + w["b_i"])  # (1)
        f = sigmoid(x_t @ w["W_f"] + h_prev @ w["U_f"] + w["b_f"])  # (2)
        g = np.tanh(x_t @ w["W_g"] + h_prev @ w["U_g"] + w["b_g"])  # (3)
        c = i * g + f * c_prev  # (4)
        o = sigmoid(x_t @ w["W_o"] + h_prev @ w["U_o"] + w["b_o"])  # (5)
        h = o * np.tanh(c)  # (6)
        states.append(h)
        saved.append(Step(i, f, g, o, c, c_prev, h_prev))
        h_prev, c_prev = h, c
    return np.array(states), saved


def lstm_backward(
    dh_above: Array, x: Array, weights: dict[str, Array], saved: list[Step]
) -> dict[str, Array]:
    """Undo (6) to (1), from the last token to the first. (6') is the derivative of (6).

    dh_above: (T, H) is the gradient that reaches each h from outside the LSTM. Returns the
    gradient of each weight, and of "x". dz_k is the gradient inside gate k's sigmoid or tanh.
    """
    grads = {name: np.zeros_like(value) for name, value in {**weights, "x": x}.items()}
    dh_next = dc_next = np.zeros_like(weights["b_i"])  # what step t + 1 sends back
    for t in reversed(range(len(x))):
        i, f, g, o, c, c_prev, h_prev = saved[t]
        dh = dh_above[t] + dh_next
        dc = dh * o * (1 - np.tanh(c) ** 2) + dc_next  # (6')
        dz_o = dh * np.tanh(c) * o * (1 - o)  # (5')
        dc_next = dc * f  # (4')
        dz_g = dc * i * (1 - g**2)  # (3')
        dz_f = dc * c_prev * f * (1 - f)  # (2')
        dz_i = dc * g * i * (1 - i)  # (1')

        # Every gate begins with z = x W + h_prev U + b.
        dh_next = np.zeros_like(dh)
        for k, dz in {"i": dz_i, "f": dz_f, "g": dz_g, "o": dz_o}.items():
            dh_next += weights[f"U_{k}"] @ dz  # (7)
            grads[f"U_{k}"] += np.outer(h_prev, dz)  # (8)
            grads[f"W_{k}"] += np.outer(x[t], dz)  # (9)
            grads[f"b_{k}"] += dz  # (9)
            grads["x"][t] += weights[f"W_{k}"] @ dz  # (9)
    return grads
