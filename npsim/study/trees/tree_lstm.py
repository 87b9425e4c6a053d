"""The Tree-LSTM. It is the LSTM of lstm.py, but a node may have any number of children k.

    g = tanh(z_g)     i = σ(z_i)     o = σ(z_o)      once for each node
    f_k = σ(z_f,k)                                   once for each edge
    c = i g + Σ f_k c_k
    h = o tanh(c)

As before, z is the node's own wx = x W + b, plus a product with the states below it. The two kinds
of tree differ only in that product:

    child-sum     z_gio += (Σ h_k) U              z_f,k += h_k U_f
    binary        z_gio += [h_left, h_right] U    [z_f,left, z_f,right] += [h_left, h_right] U_f

The columns of wx stand in the order g, i, o, f.
"""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.layer import Layer, Linear, LinearSaved, Parameter
from npsim.nn.lstm import HALF, ONE, squash_in_place
from npsim.nn.ops import add_rows, gather_backward, pool_forward
from npsim.runtime.jit import kernel
from npsim.study.trees.forest import Forest

G, I, O, F = range(4)  # noqa: E741


class TreeSaved(NamedTuple):
    forest: Forest
    input: LinearSaved
    gate: Floats  # (M, 3, H)
    f: Floats  # (E, H)
    c: Floats  # (M, H)
    tanh_c: Floats  # (M, H)
    for_gates: list[Floats]  # For each height above 0, this is what U multiplied,
    for_f: list[Floats]  # and this is what U_f did.


class ChildSum(Layer):
    """For dependency trees, where each node is a word and its children have no order."""

    sides = 1

    def __init__(self, D: int, H: int, rng: np.random.Generator) -> None:
        self.width, below = H, self.sides * H
        self.input = Linear(rng.normal(0, 0.5 * D**-0.5, (D, 4 * H)))
        self.U = Parameter(rng.normal(0, 0.5 * below**-0.5, (below, 3 * H)))
        self.U_f = Parameter(rng.normal(0, 0.5 * below**-0.5, (below, below)))

    def combine(self, h: Floats, child: Ints, starts: Ints) -> tuple[Floats, Floats]:
        """What U multiplies for some nodes, and what U_f does."""
        return pool_forward(h, child, starts, np.ones(len(child), h.dtype)), h[child]

    def combine_backward(self, dfor_gates: Floats, dfor_f: Floats, starts: Ints) -> Floats:
        """Each child gets the whole gradient of the sum.  -> (edges, H)"""
        return dfor_gates.repeat(np.diff(starts), axis=0) + dfor_f

    def forward(self, x: Floats, forest: Forest, kept: Ints | None) -> tuple[Floats, TreeSaved]:
        """x: (V, D) -> the roots' h: (B, H)"""
        H, M = self.width, len(forest.row)
        wx, saved_input = self.input.forward(x, kept)
        wx = wx.reshape(len(x), 4, H)
        gate = np.ascontiguousarray(wx[forest.row, :F])  # Each z is written over with its gate.
        f = wx[forest.row[forest.parent], F]
        c, tanh_c, h = np.empty((3, M, H), x.dtype)
        tanh, sigmoid = np.ones(H, x.dtype), np.full(H, HALF, x.dtype)  # These are slopes.
        by_gate = np.concatenate([tanh, sigmoid, sigmoid])
        saved = TreeSaved(forest, saved_input, gate, f, c, tanh_c, [], [])
        for nodes, edges in forest.levels():
            if nodes.start > 0:
                starts = forest.starts[nodes.start : nodes.stop + 1] - edges.start
                for_gates, for_f = self.combine(h, forest.child[edges], starts)
                gate[nodes] += (for_gates @ self.U.value).reshape(-1, 3, H)
                f[edges] += (for_f @ self.U_f.value).reshape(-1, H)
                saved.for_gates.append(for_gates)
                saved.for_f.append(for_f)
            squash_in_place(gate.reshape(M, 3 * H)[nodes], by_gate)
            squash_in_place(f[edges], sigmoid)
            _cells_forward(nodes.start, nodes.stop, forest.starts, forest.child, gate, f, c)
            tanh_c[nodes] = c[nodes]
            squash_in_place(tanh_c[nodes], tanh)
            h[nodes] = gate[nodes, O] * tanh_c[nodes]
        return h[forest.roots], saved

    def backward(self, droots: Floats, saved: TreeSaved, needs_dx: bool) -> Floats:
        """From the roots down. A node has one parent, so its gradient is whole after that one."""
        forest, gate, f, c = saved.forest, saved.gate, saved.f, saved.c
        H, V, leaves = self.width, len(saved.input.x), forest.steps[1]
        dh, dc = gather_backward(droots, forest.roots, len(c)), np.zeros_like(c)
        dz, dz_f = np.empty((len(c), 3 * H), c.dtype), np.empty_like(f)
        U_T, U_f_T = self.U.value.T.copy(), self.U_f.value.T.copy()
        for nodes, edges in reversed(list(forest.levels())):
            shape = nodes.start, nodes.stop, forest.starts, forest.child
            _nodes_backward(*shape, gate, f, c, saved.tanh_c, dh, dc, dz.reshape(gate.shape), dz_f)
            if nodes.start > 0:
                starts = forest.starts[nodes.start : nodes.stop + 1]
                dfor_gates = dz[nodes] @ U_T
                dfor_f = dz_f[edges].reshape(-1, self.sides * H) @ U_f_T
                dh[forest.child[edges]] = self.combine_backward(dfor_gates, dfor_f, starts)

        if saved.for_gates:  # Each weight's gradient is one product, for all heights.
            self.U.grad += np.concatenate(saved.for_gates).T @ dz[leaves:]
            self.U_f.grad += np.concatenate(saved.for_f).T @ dz_f.reshape(-1, self.sides * H)
        dwx = np.zeros((V, 4 * H), c.dtype)
        add_rows(dwx, forest.row, dz)  # These fill the columns of g, i and o.
        dwx[:, F * H :] = gather_backward(dz_f, forest.row[forest.parent], V)
        return self.input.backward(dwx, saved.input, needs_dx)


class Binary(ChildSum):
    """For constituency trees, where a node is a word or has a left and a right child."""

    sides = 2

    def combine(self, h: Floats, child: Ints, starts: Ints) -> tuple[Floats, Floats]:
        side_by_side = h[child].reshape(-1, 2 * self.width)
        return side_by_side, side_by_side

    def combine_backward(self, dfor_gates: Floats, dfor_f: Floats, starts: Ints) -> Floats:
        return (dfor_gates + dfor_f).reshape(-1, self.width)


@kernel
def _cells_forward(
    first: int, last: int, starts: Ints, child: Ints, gate: Floats, f: Floats, c: Floats
) -> None:
    """c = i g + Σ f_k c_k, for the nodes from `first` up to `last`."""
    H = c.shape[1]
    for n in range(first, last):
        for j in range(H):
            c[n, j] = gate[n, I, j] * gate[n, G, j]
        for edge in range(starts[n], starts[n + 1]):
            k = child[edge]
            for j in range(H):
                c[n, j] += f[edge, j] * c[k, j]


@kernel
def _nodes_backward(
    first: int,
    last: int,
    starts: Ints,
    child: Ints,
    gate: Floats,
    f: Floats,
    c: Floats,
    tanh_c: Floats,
    dh: Floats,
    dc: Floats,
    dz: Floats,
    dz_f: Floats,
) -> None:
    """From some nodes' dh and dc, fill in their dz, their edges' dz_f, and their children's dc."""
    H = c.shape[1]
    for n in range(first, last):
        for j in range(H):
            o, shown = gate[n, O, j], tanh_c[n, j]
            dc[n, j] += dh[n, j] * o * (ONE - shown * shown)
            dz[n, O, j] = dh[n, j] * shown * o * (ONE - o)
        for j in range(H):
            i, g = gate[n, I, j], gate[n, G, j]
            dz[n, G, j] = dc[n, j] * i * (ONE - g * g)
        for j in range(H):
            i, g = gate[n, I, j], gate[n, G, j]
            dz[n, I, j] = dc[n, j] * g * i * (ONE - i)
        for edge in range(starts[n], starts[n + 1]):
            k = child[edge]
            for j in range(H):
                dz_f[edge, j] = dc[n, j] * c[k, j] * f[edge, j] * (ONE - f[edge, j])
            for j in range(H):
                dc[k, j] = dc[n, j] * f[edge, j]
