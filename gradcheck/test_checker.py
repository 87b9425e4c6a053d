"""The checker itself must be able to fail."""

import numpy as np
import pytest

from npsim import NpsimError, check_gradients


def check(forward, backward, x):
    return check_gradients(
        lambda a: forward(a["x"]), lambda a, dy: {"x": backward(a["x"], dy)}, {"x": x}
    )


def test_it_names_the_entry_and_both_values():
    (finding,) = check(
        lambda x: (x**2).sum(), lambda x, dy: 2 * x + [[0, 0], [1, 0]], [[1, 2], [3, 4]]
    ).findings
    assert (finding.verdict, finding.entry) == ("wrong", (1, 0))
    assert (finding.backward, finding.numerical) == pytest.approx((7, 6))


def test_an_error_just_over_the_tolerance_fails():
    assert check(np.sin, lambda x, dy: dy * np.cos(x), [0.1, 0.2]).ok
    assert check(np.sin, lambda x, dy: dy * np.cos(x) * (1 + 3e-6), [0.1, 0.2]).wrong == ["x"]


def test_nan_is_wrong():
    assert check(np.sin, lambda x, dy: x * np.nan, [0.1, 0.2]).wrong == ["x"]


def test_a_tiny_gradient_is_no_pass():
    report = check(lambda x: 1e-13 * x, lambda x, dy: 0 * x, [1.0, 2.0])
    assert not report.ok and "too small" in str(report)


def test_kinks_are_skipped_and_counted_but_not_too_many():
    (finding,) = check(abs, lambda x, dy: dy * np.sign(x), [1e-7, 1, -2, 3, 4]).findings
    assert (finding.verdict, finding.kinks) == ("ok", 1)
    (finding,) = check(abs, lambda x, dy: dy * np.sign(x), [1e-7, -1e-6, 3]).findings
    assert finding.verdict == "too many kinks"


def test_float32_and_missing_gradients_are_refused():
    with pytest.raises(NpsimError, match="float64"):
        check(lambda x: x.astype(np.float32), lambda x, dy: dy, [1.0])
    with pytest.raises(NpsimError, match="shape"):
        check(np.sin, lambda x, dy: dy.sum(), [1.0, 2.0])
