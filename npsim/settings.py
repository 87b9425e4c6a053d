"""Training settings and presets. Each field is a keyword of `train` and an option of the CLI."""

import dataclasses
import math
import numbers
from dataclasses import dataclass
from typing import Any

from npsim.errors import UsageError
from npsim.nn.registry import LOSSES, OPTIMIZERS, Architecture, setting


@dataclass(frozen=True)
class Settings(Architecture):
    loss: str = setting(
        "auto",
        "auto: mse for graded labels, logistic for yes/no, log for matching pairs.",
        choices=("auto", *LOSSES),
    )
    optimizer: str = setting("adam", "The update rule.", choices=OPTIMIZERS)
    epochs: int = setting(20, "The most passes over the data.", least=1)
    patience: int = setting(4, "Stop after this many epochs without a better dev score.", least=1)
    batch_size: int = setting(64, "Pairs per step.", least=1, below=4097)
    lr: float = setting(0.012, "Learning rate.", above=0)
    vector_lr: float = setting(
        0.008, "Learning rate of the token vectors; 0 freezes them.", least=0
    )
    decay: float = setting(0.92, "Multiplies the learning rates after each epoch.", above=0)
    epoch_pairs: int = setting(
        4000, "Repeat a smaller data set (up to 8 times) to make an epoch this long.", least=0
    )
    averaging: float = setting(
        0.6, "How much of each epoch's model is the last epoch's.", least=0, below=1
    )
    dropout: float = setting(0.25, "Share of input columns zeroed in a batch.", least=0, below=1)
    clip: float = setting(1.0, "The largest gradient norm.", above=0)
    ensemble: int = setting(1, "Networks to train and average.", least=1, below=33)
    pretrain: str = setting("", "Pairs to train on first: a file or a benchmark; `none` for none.")
    augment: int = setting(0, "Extra pairs made by swapping in WordNet synonyms.", least=0)
    unrelated: float = setting(
        0.1,
        "Random pairs to add as non-matches, as a share; more for small data.",
        least=0,
        below=10,
    )
    wordnet: str = setting("", "WordNet's folder, if not NPSIM_WORDNET or Debian's.")
    retrofit: str = setting(
        "", "A lexicon (a word, then its synonyms) to pull the vectors towards."
    )
    unit_vectors: bool = setting(False, "Scale each token vector to length 1 before training.")
    principal_axes: bool = setting(True, "Rotate the token vectors to their principal axes first.")
    calibrate: bool = setting(True, "Fit the scores to the labels on dev.")
    precision: float = setting(
        0.9, "Precision that the dedupe threshold aims for.", above=0, below=1
    )
    seed: int = setting(0, "The same seed and threads give the same model.", least=0)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind: Any = type(field.default)
    limits = field.metadata
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (kind is float and not math.isfinite(value)):
        problem = {int: "a whole number", float: "a finite number", bool: "true or false"}.get(
            kind, "a name"
        )
    elif "choices" in limits and value not in limits["choices"]:
        problem = "one of " + ", ".join(limits["choices"])
    elif "least" in limits and value < limits["least"]:
        problem = f"at least {limits['least']}"
    elif "above" in limits and value <= limits["above"]:
        problem = f"above {limits['above']}"
    elif "below" in limits and value >= limits["below"]:
        problem = f"below {limits['below']}"
    else:
        return kind(value)
    raise UsageError(f"{field.name} must be {problem}, not {value!r}.")


def override(settings: Settings, options: dict[str, Any]) -> Settings:
    """Apply the options that are not None."""
    names = {field.name for field in dataclasses.fields(Settings)}
    if unknown := options.keys() - names:
        raise UsageError(f"Unknown setting: {', '.join(sorted(unknown))}.")
    return dataclasses.replace(settings, **{k: v for k, v in options.items() if v is not None})


_PAPER = Settings(
    encoder="lstm",
    curve="exp",
    hidden=50,
    bidirectional=False,
    forget_bias=2.5,
    init_scale=0.02,
    loss="mse",
    epochs=10,
    patience=5,
    batch_size=30,
    lr=0.01,
    vector_lr=0.0,
    decay=0.98,
    epoch_pairs=0,
    averaging=0.0,
    unrelated=0.0,
    dropout=0.5,
    unit_vectors=True,  # at GloVe's own length of about 6, a rate of 0.01 is too high
    principal_axes=False,
    calibrate=False,
)
PRESETS = {
    "default": Settings(),
    "best": Settings(
        head="align",
        ensemble=4,
        patience=2,
        lr=0.003,
        vector_lr=0.012,
        dropout=0.05,
        batch_size=32,
        averaging=0.45,
        forget_bias=1.0,
    ),
    "paper": _PAPER,
    "malstm": dataclasses.replace(
        _PAPER,
        optimizer="adadelta",
        lr=1.0,
        decay=1.0,
        dropout=0.1,
        unit_vectors=False,
        batch_size=32,
        epochs=60,
        patience=8,
        pretrain="sts16",
        augment=10_022,
        calibrate=True,
    ),
}
UNTRAINED = Settings(encoder="mean", head="cosine", principal_axes=False)


def preset_settings(name: str) -> Settings:
    if name not in PRESETS:
        raise UsageError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}.")
    return PRESETS[name]
