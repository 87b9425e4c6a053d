"""The gradient checker: nudge each entry of each array both ways, and watch the output.

The rule for kinks such as |x| at 0: an entry is differenced with two step sizes. Where the two
estimates disagree, a step has crossed a kink, and the entry is skipped and counted. The rule never
looks at the gradient under test, so it cannot excuse a wrong one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npsim.errors import UsageError

Array = NDArray[Any]

STEP = 1e-5
TOLERANCE = 1e-6  # relative to an array's largest gradient entry
SMALLEST = 1e-3  # below this, rounding in the differences would reach the tolerance
MOST_KINKS = 0.25  # of an array's entries


@dataclass(frozen=True)
class Finding:
    """The verdict on one array, with its worst entry."""

    name: str
    verdict: str  # "ok", "wrong", "too small" or "too many kinks"
    error: float
    entry: tuple[int, ...]
    backward: float
    numerical: float
    entries: int
    kinks: int

    def __str__(self) -> str:
        if self.verdict == "wrong":
            return (
                f"{self.name}{list(self.entry)} is wrong: backward gives {self.backward:.8g}, "
                f"finite differences give {self.numerical:.8g}"
            )
        if self.verdict == "too small":
            return f"{self.name}: its gradient is too small to test (at most {SMALLEST:g})"
        return f"{self.name}: {self.verdict} (error {self.error:.1e}, {self.kinks} kinks skipped)"


@dataclass(frozen=True)
class Report:
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.verdict == "ok" for finding in self.findings)

    @property
    def wrong(self) -> list[str]:
        return [finding.name for finding in self.findings if finding.verdict == "wrong"]

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def check_gradients(
    forward: Callable[[dict[str, Array]], Any],
    backward: Callable[[dict[str, Array], Any], Mapping[str, Any]],
    arrays: Mapping[str, Any],
    seed: int = 0,
) -> Report:
    """Check `backward(arrays, dy)`, a dict of gradients, against `y = forward(arrays)`.

    Both get float64 copies of `arrays`. dy is random: with all ones, many mistakes cancel.
    """
    if not arrays:
        raise UsageError("There are no arrays to check.")
    values = {name: np.array(array, np.float64) for name, array in arrays.items()}
    y = np.asarray(forward(values))
    if y.dtype != np.float64:
        raise UsageError(f"forward must return float64 for float64 input, not {y.dtype}.")
    dy = np.array(np.random.default_rng(seed).normal(size=y.shape) if y.ndim else 1.0)
    claimed = {name: np.array(grad, float) for name, grad in backward(values, dy.copy()).items()}
    for name, value in values.items():
        if name not in claimed or claimed[name].shape != value.shape:
            got = claimed[name].shape if name in claimed else "nothing"
            raise UsageError(
                f"backward must give {name} a gradient of shape {value.shape}, not {got}."
            )

    def loss() -> float:
        return float((np.asarray(forward(values)) * dy).sum())

    return Report([_judge(name, claimed[name], loss, value) for name, value in values.items()])


def differences(loss: Callable[[], float], value: Array, step: float) -> Array:
    """(16) The slope of `loss` in each entry of `value`, which `loss` reads."""
    slopes = np.empty(value.shape)
    for entry in np.ndindex(value.shape):
        original = value[entry]
        value[entry] = original + step
        above = loss()
        value[entry] = original - step
        below = loss()
        value[entry] = original
        slopes[entry] = (above - below) / (2 * step)
    return slopes


def _judge(name: str, claimed: Array, loss: Callable[[], float], value: Array) -> Finding:
    numerical, coarse = differences(loss, value, STEP), differences(loss, value, 2 * STEP)
    largest = float(np.minimum(abs(numerical), abs(coarse)).max())
    scale = max(largest, SMALLEST)
    kinks = abs(numerical - coarse) > TOLERANCE * scale / 4
    errors = np.where(kinks, 0, np.nan_to_num(abs(claimed - numerical) / scale, nan=np.inf))
    worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    if errors[worst] > TOLERANCE:
        verdict = "wrong"
    elif kinks.mean() > MOST_KINKS:
        verdict = "too many kinks"
    else:
        verdict = "ok" if largest >= SMALLEST else "too small"
    values = float(claimed[worst]), float(numerical[worst])
    return Finding(
        name, verdict, float(errors[worst]), worst, *values, value.size, int(kinks.sum())
    )
