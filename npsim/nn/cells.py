"""Recurrent cells as layers. Each owns U, and turns wx: (V, K) into a state per node, h: (M, H)."""

from typing import NamedTuple

import numpy as np

from npsim.errors import Diverged
from npsim.nn.arrays import Floats
from npsim.nn.layer import Layer, Linear, Parameter, Saved
from npsim.nn.lstm import F, Gradients, States, lstm_backward, lstm_forward
from npsim.nn.ops import add_rows, gather_backward, gather_forward
from npsim.nn.packing import Packed
from npsim.nn.spec import ModelSpec


class Cell(Layer):
    """`input` makes wx = x W + b from the token vectors, and `forward` carries it through time."""

    input: Linear
    U: Parameter

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def forward(self, wx: Floats, packed: Packed) -> tuple[Floats, Saved]:
        raise NotImplementedError

    def backward(self, dh: Floats, saved: Saved) -> Floats:
        """-> dwx. Afterwards dh holds the whole gradient of each h, that through time included."""
        raise NotImplementedError


class LSTMSaved(NamedTuple):
    states: States
    packed: Packed
    V: int


class LSTMCell(Cell):
    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        H = spec.hidden
        b = np.zeros((4 if spec.output_gate else 3) * H)
        b[F * H : (F + 1) * H] = spec.forget_bias
        self.input = Linear(rng.normal(0, spec.init_scale, (D, len(b))), b)
        self.U = Parameter(rng.normal(0, spec.init_scale, (H, len(b))))

    def forward(self, wx: Floats, packed: Packed) -> tuple[Floats, LSTMSaved]:
        states = lstm_forward(wx, self.U.value, packed)
        return states.h, LSTMSaved(states, packed, len(wx))

    def backward(self, dh: Floats, saved: LSTMSaved) -> Floats:
        return self.gradients(dh, saved).dwx

    def by_gate(self) -> dict[str, Floats]:
        """The weights by the names that lstm_numpy.py gives them."""
        whole = {"W": self.input.W.value, "U": self.U.value, "b": self.input.b.value}
        return {
            f"{name}_{gate}": part
            for name, weights in whole.items()
            for gate, part in zip("gifo", np.split(weights, 4, axis=-1), strict=True)
        }

    def gradients(self, dh: Floats, saved: LSTMSaved) -> Gradients:
        found = lstm_backward(dh, saved.states, self.U.value, saved.packed, saved.V)
        self.U.grad += found.dU
        return found


class RNNSaved(NamedTuple):
    h: Floats
    packed: Packed
    V: int


class RNNCell(Cell):
    """h = tanh(wx + h_prev U)"""

    linear = False

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        H = spec.hidden
        self.input = Linear(rng.normal(0, spec.init_scale, (D, H)))
        self.U = Parameter(np.eye(H) if self.linear else rng.normal(0, spec.init_scale, (H, H)))

    def forward(self, wx: Floats, packed: Packed) -> tuple[Floats, RNNSaved]:
        h = gather_forward(wx, packed.row)  # Each node's wx turns into its z, and then its h.
        h[0] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            for step in packed.slices():
                z = h[step]
                h_prev = gather_forward(h, packed.parent[step])
                z += h_prev.dot(self.U.value)
                if not self.linear:
                    np.tanh(z, out=z)
        # Nothing bounds a linear state, and beyond this its square would soon overflow.
        if self.linear and not abs(h).max() < 1e15:
            raise Diverged(
                "The iRNN's state exploded on a long text. Train it with a lower [[lr]]."
            )
        return h, RNNSaved(h, packed, len(wx))

    def backward(self, dh: Floats, saved: RNNSaved) -> Floats:
        """dz = dh (1 - h²), and dz Uᵀ goes back to the parent."""
        h, packed, V = saved
        U_T = self.U.value.T.copy()
        dz = np.ones_like(h) if self.linear else 1 - h * h
        for step in reversed(packed.slices()):
            dz_step = dz[step]
            dz_step *= dh[step]
            add_rows(dh, packed.parent[step], dz_step.dot(U_T))
        h_prev = gather_forward(h, packed.parent[1:])
        self.U.grad += h_prev.T @ dz[1:]
        return gather_backward(dz[1:], packed.row[1:], V)


class IRNNCell(RNNCell):
    """h = wx + h_prev U. U starts as the identity, so the cell starts as a running sum."""

    linear = True
