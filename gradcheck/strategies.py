"""Tiny models and batches. The vocabulary is so small that tokens are sure to repeat."""

from hypothesis import assume
from hypothesis import strategies as st

from npsim.inspection.pieces import WORDS
from npsim.training.config import TrainConfig

text = st.lists(st.integers(0, WORDS - 1), min_size=1, max_size=6)
batches = st.lists(st.tuples(text, text), min_size=2, max_size=4).map(
    lambda pairs: [one for pair in pairs for one in pair]
)
widths = st.integers(3, 5)


def holds(report):
    """A wrong gradient fails. An untestable one is no pass either: Hypothesis must draw again."""
    assert not report.wrong, str(report)
    assume(report.ok)


def settings(**fixed):
    drawn = {
        "hidden": st.integers(2, 3),
        "layers": st.integers(1, 2),
        "bidirectional": st.booleans(),
        "skip_connections": st.booleans(),
        "output_gate": st.booleans(),
        "pooling": st.sampled_from(["last", "mean"]),
        "curve": st.sampled_from(["exp", "power"]),
        "margin": st.sampled_from([0.1, 0.2]),
        "dropout": st.sampled_from([0.0, 0.4]),
        "seed": st.integers(0, 2**31),
    }
    given = {
        name: value if isinstance(value, st.SearchStrategy) else st.just(value)
        for name, value in fixed.items()
    }
    return st.builds(TrainConfig, **drawn | given)
