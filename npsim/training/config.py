"""Training settings and presets. Each field is a keyword of `train` and an option of the CLI."""

import contextlib
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npsim.errors import UsageError
from npsim.nn.registry import LOSSES, OPTIMIZERS, lookup
from npsim.nn.spec import SPEC_FIELDS, ModelSpec, setting

if TYPE_CHECKING:  # Importing it would load Numba, and `npsim --help` must stay quick.
    from npsim.nn.losses import Loss

MOST_REPEATS = 8
USUAL_CHARACTERS, FEWEST_EPOCHS = 200, 2
PATH_SETTINGS = ("pretrain", "wordnet", "retrofit")


@dataclass(frozen=True)
class TrainConfig(ModelSpec):
    loss: str = setting(
        "auto",
        "auto: mse for graded labels, logistic for yes/no, log for matching pairs.",
        choices=("auto", *LOSSES),
    )
    margin: float = setting(0.2, "Cost of a wrong answer in the hinge and ramp losses.", least=0)
    optimizer: str = setting("adam", "The update rule.", choices=OPTIMIZERS)
    epochs: int = setting(20, "The most passes over the data.", least=1)
    patience: int = setting(4, "Stop after this many epochs without a better dev score.", least=1)
    batch_size: int = setting(64, "Examples per step, such as pairs.", least=1, below=4097)
    lr: float = setting(0.012, "Learning rate.", above=0)
    vector_lr: float = setting(
        0.008, "Learning rate of the token vectors; 0 freezes them.", least=0
    )
    decay: float = setting(0.92, "Multiplies the learning rates after each epoch.", above=0)
    anneal: bool = setting(False, "Also lower them step by step to 0, and keep the last epoch.")
    epoch_pairs: int = setting(
        4000, "Repeat a smaller data set (up to 8 times) to make an epoch this long.", least=0
    )
    averaging: float = setting(
        0.6,
        "Blend this share of the earlier epochs' weights into each epoch's model.",
        least=0,
        below=1,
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

    def make_loss(self, usual: str) -> Loss:
        return lookup(LOSSES, usual if self.loss == "auto" else self.loss)(self.margin)

    def pace(self, epoch: int, done: float) -> float:
        """The share of the learning rates that is left, when so much of this epoch is `done`."""
        decayed = self.decay ** (epoch - 1)
        return decayed * (1 - (epoch - 1 + done) / self.epochs) if self.anneal else decayed

    def repeats(self, examples: int) -> int:
        """How often an epoch passes over so many examples."""
        return min(MOST_REPEATS, max(1, round(self.epoch_pairs / examples)))

    def provenance(self) -> dict[str, Any]:
        """A model is shared more widely than its folders, so only the names of files are told."""
        settings = dataclasses.asdict(self)
        settings |= {name: Path(settings[name]).name for name in PATH_SETTINGS}
        return {"settings": {name: settings[name] for name in settings if name not in SPEC_FIELDS}}


def recalled(spec: ModelSpec, provenance: dict[str, Any]) -> TrainConfig:
    """The settings that a model was trained with, as far as this npsim still has them."""
    # A built-in model has no provenance, and its table was never rotated.
    config = TrainConfig(**dataclasses.asdict(spec), principal_axes=False)
    for name, value in provenance.get("settings", {}).items():
        with contextlib.suppress(UsageError):
            config = override(config, {name: value})
    return config


def override(settings: TrainConfig, options: dict[str, Any]) -> TrainConfig:
    """Apply the options that are not None."""
    names = {field.name for field in dataclasses.fields(TrainConfig)}
    if unknown := options.keys() - names:
        raise UsageError(f"Unknown setting: {', '.join(sorted(unknown))}.")
    return dataclasses.replace(settings, **{k: v for k, v in options.items() if v is not None})


_PAPER = TrainConfig(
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
    "default": TrainConfig(),
    "best": TrainConfig(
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
# These presets start from a pre-trained encoder where they can, and then take smaller steps.
WHEN_PRETRAINED: dict[str, dict[str, Any]] = {
    "default": {"lr": 0.006},
    "best": {"lr": 0.002, "vector_lr": 0.006, "dropout": 0.15, "averaging": 0.55},
}
DISTILL = TrainConfig(
    head="cosine",
    lr=0.005,
    vector_lr=0.025,
    decay=1.0,
    anneal=True,
    epoch_pairs=0,
    averaging=0.0,
    dropout=0.0,
    unrelated=0.0,
    principal_axes=False,
    calibrate=False,
)
SORTING = dataclasses.replace(
    DISTILL, epochs=24, lr=0.009, vector_lr=0.004, dropout=0.35, ensemble=2
)
SORTING_SETTINGS = ("epochs", "batch_size", "lr", "vector_lr", "dropout", "seed", "ensemble")
MOST_TEXTS = 100_000  # From more than this, `distill` takes a sample.
DISTILL_SETTINGS = ("hidden", "epochs", "batch_size", "lr", "vector_lr", "dropout", "seed")


def usual_epochs(texts: list[str], examples: int, most: int) -> int:
    """So many that a run sees `examples` texts, or fewer if they are longer than usual."""
    mean_length = sum(map(len, texts)) / len(texts)
    wanted = examples * min(1, USUAL_CHARACTERS / mean_length)
    return min(max(round(wanted / len(texts)), FEWEST_EPOCHS), most)


def preset_settings(name: str) -> TrainConfig:
    if name not in PRESETS:
        raise UsageError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}.")
    return PRESETS[name]
