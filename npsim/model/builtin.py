"""The models that need no file, and the one place that turns a `model` argument into a model."""

from npsim.model.file import load_model
from npsim.model.model import Model, Trained
from npsim.nn.spec import ModelSpec
from npsim.runtime.files import PathLike
from npsim.text.vectors import Vectors, default_vectors

MEAN = ModelSpec(encoder="mean", head="cosine")


def untrained(vectors: Vectors) -> Model:
    """The cosine of the mean token vectors."""
    return Model(MEAN, vectors, [Trained.fresh(MEAN, vectors)])


def base_model(vectors: Vectors | None = None) -> Model:
    """What a command uses if it is given no model.

    Training starts from its vectors and must beat it, and `eval` shows it beside a trained model.
    """
    return untrained(vectors or default_vectors())


def as_model(model: Model | PathLike | None) -> Model:
    if model is None:
        return base_model()
    return model if isinstance(model, Model) else load_model(model)
