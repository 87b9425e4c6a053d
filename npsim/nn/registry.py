"""Every trainable piece by name. The CLI, the model file and the gradient suite read these tables.

Entries are strings, imported on first use, so that `npsim --help` does not load Numba.
"""

import pkgutil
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
    "contrast": "npsim.nn.contrast:Contrast",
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
