"""Parameters, and the one shape that every trainable piece has."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from npsim.errors import UsageError
from npsim.nn.arrays import Floats, Ints, Tensors
from npsim.nn.ops import add_rows, take_columns

Saved = Any  # This is whatever a piece's `forward` keeps for its own `backward`.


class Parameter:
    """A trainable array, and the gradient that `backward` adds into."""

    def __init__(self, value: ArrayLike) -> None:
        self.value: Floats = np.array(value, np.float32, order="C", ndmin=1)
        self._grad: Floats = np.zeros_like(self.value)

    @property
    def grad(self) -> Floats:
        return self._grad

    @grad.setter
    def grad(self, grad: Floats) -> None:
        if grad is not self._grad:  # the optimiser would go on reading the old array
            raise UsageError("Add into a parameter's gradient with +=; do not assign it with =.")

    def use(self, value: Floats, grad: Floats) -> None:
        self.value, self._grad = value, grad


class Layer:
    """Anything with a `forward` and a `backward`. Parameters and layers are its attributes."""

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter in or below this layer, by a dotted name such as `encoder.U`."""
        return dict(_walk(self, (), set()))

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def named_values(self) -> Tensors:
        return {name: parameter.value for name, parameter in self.parameters().items()}

    def load_values(self, weights: Tensors) -> None:
        """Copy into each parameter the array of its name, if there is one."""
        for name, value in self.named_values().items():
            if name not in weights:
                continue
            if weights[name].shape != value.shape:
                raise ValueError(f"{name} has shape {weights[name].shape}, not {value.shape}")
            value[...] = weights[name]

    def flatten(self, dtype: DTypeLike = np.float32) -> tuple[Floats, Floats]:
        """Make the parameters views of one flat array and their gradients views of another."""
        values = [parameter.value.ravel() for parameter in self.parameters().values()]
        flat = np.concatenate([np.zeros(0), *values]).astype(dtype)
        return flat, self.bind(flat)

    def bind(self, flat: Floats) -> Floats:
        """Read the parameters from `flat` from now on, and return a new flat gradient."""
        grad, start = np.zeros_like(flat), 0
        for parameter in self.parameters().values():
            shape, end = parameter.value.shape, start + parameter.value.size
            parameter.use(flat[start:end].reshape(shape), grad[start:end].reshape(shape))
            start = end
        return grad


def _walk(item: object, path: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Parameter]]:
    """A parameter that is held in two places is still one parameter, under its first name."""
    if id(item) in seen or not isinstance(item, Parameter | Layer | dict | list | tuple):
        return
    seen.add(id(item))
    if isinstance(item, Parameter):
        yield ".".join(path), item
        return
    children = vars(item) if isinstance(item, Layer) else item
    for name, child in children.items() if isinstance(children, dict) else enumerate(children):
        yield from _walk(child, (*path, str(name)), seen)


class LinearSaved(NamedTuple):
    x: Floats
    kept: Ints | None


class Linear(Layer):
    """y = x W + b"""

    def __init__(self, W: ArrayLike, b: ArrayLike | None = None) -> None:
        self.W = Parameter(W)  # (D, K)
        self.b = Parameter(np.zeros(self.W.value.shape[1]) if b is None else b)  # (K,)

    def forward(self, x: Floats, kept: Ints | None = None) -> tuple[Floats, LinearSaved]:
        """x: (N, D) -> y: (N, K). Columns not in `kept` are zero, so they are not multiplied."""
        W = self.W.value
        if kept is not None:
            x, W = take_columns(x, kept), W.take(kept, axis=0)
        y = x @ W
        y += self.b.value
        return y, LinearSaved(x, kept)

    def backward(self, dy: Floats, saved: LinearSaved, needs_dx: bool = True) -> Any:
        """dW += xᵀ dy, db += the sum of dy's rows, dx = dy Wᵀ.  dy: (N, K) -> dx: (N, D)"""
        x, kept = saved
        if kept is None:
            self.W.grad += x.T @ dy
        else:
            add_rows(self.W.grad, kept, x.T @ dy)
        self.b.grad += np.ones(len(dy), dy.dtype) @ dy  # BLAS sums rows faster than `sum` does.
        return dy @ self.W.value.T if needs_dx else None


class DenseSaved(NamedTuple):
    y: Floats
    linear: LinearSaved


class Dense(Linear):
    """y = tanh(x W + b)"""

    def forward(self, x: Floats, kept: Ints | None = None) -> tuple[Floats, Saved]:
        z, saved_linear = super().forward(x, kept)
        y = np.tanh(z)
        return y, DenseSaved(y, saved_linear)

    def backward(self, dy: Floats, saved: Saved, needs_dx: bool = True) -> Floats:
        dz = dy * (1 - saved.y * saved.y)  # The slope of tanh is 1 - tanh².
        return super().backward(dz, saved.linear, needs_dx)
