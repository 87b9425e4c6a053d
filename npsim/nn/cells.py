"""Recurrent cells as layers. Each owns U, and turns wx: (V, K) into a state per node, h: (M, H)."""

from typing import Any

import numpy as np

from npsim.errors import Diverged
from npsim.nn.arrays import Floats
from npsim.nn.layer import Layer, Linear, Parameter
from npsim.nn.lstm import lstm_backward, lstm_forward
from npsim.nn.ops import add_rows, gather_backward, gather_forward
from npsim.nn.packing import Packed
from npsim.nn.registry import Architecture


class LSTMCell(Layer):
    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        H = spec.hidden
        b = np.zeros((4 if spec.output_gate else 3) * H)
        b[2 * H : 3 * H] = spec.forget_bias
        self.input = Linear(rng.normal(0, spec.init_scale, (D, len(b))), b)
        self.U = Parameter(rng.normal(0, spec.init_scale, (H, len(b))))

    def forward(self, wx: Floats, packed: Packed) -> tuple[Floats, Any]:
        h, *saved = lstm_forward(wx, self.U.value, packed.steps, packed.row, packed.parent)
        return h, (saved, packed, len(wx))

    def backward(self, dh: Floats, saved: Any) -> Floats:
        return self.backward_states(dh, saved)[0]

    def backward_states(self, dh: Floats, saved: Any) -> tuple[Floats, Floats]:
        """-> dwx, dc. Leaves the whole gradient of each h in dh."""
        (c, h_prev, gates), packed, V = saved
        dwx, dU, dc = lstm_backward(dh, c, h_prev, gates, self.U.value, packed, V)
        self.U.grad += dU
        return dwx, dc


class RNNCell(Layer):
    """h = tanh(wx + h_prev U)"""

    linear = False

    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        H = spec.hidden
        self.input = Linear(rng.normal(0, spec.init_scale, (D, H)))
        self.U = Parameter(np.eye(H) if self.linear else rng.normal(0, spec.init_scale, (H, H)))

    def forward(self, wx: Floats, packed: Packed) -> tuple[Floats, Any]:
        h, steps = gather_forward(wx, packed.row), packed.steps.tolist()
        h[0] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            for first, last in zip(steps, steps[1:], strict=False):
                z = h[first:last]
                z += gather_forward(h, packed.parent[first:last]).dot(self.U.value)
                if not self.linear:
                    np.tanh(z, out=z)
        if self.linear and not abs(h).max() < 1e15:  # nothing bounds it, and soon h² would overflow
            raise Diverged("The iRNN's state exploded on a long text. Train it with a lower --lr.")
        return h, (h, packed, len(wx))

    def backward(self, dh: Floats, saved: Any) -> Floats:
        """dz = dh (1 - h²), and dz Uᵀ goes back to the parent. Leaves the whole gradient in dh."""
        h, packed, V = saved
        steps, U_T = packed.steps.tolist(), self.U.value.T.copy()
        dz = np.ones_like(h) if self.linear else 1 - h * h
        for first, last in zip(steps[-2::-1], steps[::-1], strict=False):
            dz_t = dz[first:last]
            dz_t *= dh[first:last]
            add_rows(dh, packed.parent[first:last], dz_t.dot(U_T))
        self.U.grad += gather_forward(h, packed.parent[1:]).T @ dz[1:]
        return gather_backward(dz[1:], packed.row[1:], V)


class IRNNCell(RNNCell):
    """h = wx + h_prev U. U starts as the identity, so the cell starts as a running sum."""

    linear = True
