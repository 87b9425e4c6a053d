"""Every trainable piece by name. The CLI, the model file and the gradient suite read these tables.

Entries are strings, imported on first use, so that `npsim --help` does not load Numba.
"""

import pkgutil
from dataclasses import dataclass, field
from typing import Any

ENCODERS: dict[str, Any] = {
    "sum": "npsim.nn.encoders:Sum",
    "mean": "npsim.nn.encoders:Mean",
    "projection": "npsim.nn.encoders:Projection",
    "dan": "npsim.nn.encoders:DeepAveraging",
    "rnn": "npsim.nn.encoders:RNN",
    "irnn": "npsim.nn.encoders:IRNN",
    "lstm": "npsim.nn.encoders:LSTM",
    "residual": "npsim.nn.residual:Residual",
}
HEADS: dict[str, Any] = {
    "manhattan": "npsim.nn.heads:Manhattan",
    "cosine": "npsim.nn.heads:Cosine",
    "align": "npsim.nn.align:Align",
}
LOSSES: dict[str, Any] = {
    "mse": "npsim.nn.losses:SquaredError",
    "logistic": "npsim.nn.losses:Logistic",
    "log": "npsim.nn.losses:Log",
    "hinge": "npsim.nn.losses:Hinge",
    "ramp": "npsim.nn.losses:Ramp",
    "pairwise": "npsim.nn.losses:Pairwise",
}
OPTIMIZERS: dict[str, Any] = {
    "adam": "npsim.nn.optimizers:Adam",
    "adadelta": "npsim.nn.optimizers:Adadelta",
}


def lookup(table: dict[str, Any], name: str) -> Any:
    entry = table[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def setting(default: Any, help: str, **limits: Any) -> Any:
    """A field that is also an option. Limits: `choices`, `least`, `above` and `below`."""
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True)
class Architecture:
    """What the pieces are built from. The defaults are the `default` preset's."""

    encoder: str = setting("residual", "How tokens become a sentence vector.", choices=ENCODERS)
    head: str = setting("manhattan", "How two texts are compared.", choices=HEADS)
    curve: str = setting(
        "power",
        "From Manhattan distance d to similarity: exp(-d), or a learned 1 - a d^p.",
        choices=("exp", "power"),
    )
    hidden: int = setting(32, "Hidden units, per direction.", least=1, below=4097)
    layers: int = setting(1, "Layers in the encoder.", least=1, below=33)
    bidirectional: bool = setting(True, "Read each text from both ends.")
    skip_connections: bool = setting(False, "Add each upper layer's input to its output.")
    output_gate: bool = setting(True, "Give the LSTM its output gate.")
    pooling: str = setting(
        "last", "Which states of rnn, irnn or lstm make the sentence.", choices=("last", "mean")
    )
    forget_bias: float = setting(3.0, "The forget gate's initial bias.")
    init_scale: float = setting(0.02, "Standard deviation of a cell's initial weights.", above=0)
    margin: float = setting(0.2, "Cost of a wrong answer in the hinge and ramp losses.", least=0)
