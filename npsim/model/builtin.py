"""The models that need no file, and the one place that turns a `model` argument into a model."""

import dataclasses
import functools
import os
from pathlib import Path

from npsim.model.file import load_model
from npsim.model.model import Model, Trained
from npsim.nn.spec import ModelSpec
from npsim.runtime.files import PathLike
from npsim.text.hub import HUB, hub_file
from npsim.text.vectors import Vectors, default_vectors

BUILT_IN = ("base", "mean", "multilingual")
MEAN = ModelSpec(encoder="mean", head="cosine")


def untrained(vectors: Vectors) -> Model:
    """The cosine of the mean token vectors."""
    return Model(MEAN, vectors, [Trained.fresh(MEAN, vectors)])


def weights_file(name: str) -> Path:
    return Path(__file__).with_name("weights") / f"{name}.safetensors"


@functools.cache
def built_in(name: str) -> Model:
    model = untrained(default_vectors()) if name == "mean" else load_model(weights_file(name))
    return dataclasses.replace(model, provenance=model.provenance | {"built_in": name})


def is_built_in(model: Model) -> bool:
    """If training finds no gain, it gives a built-in model's weights with scores of its own."""
    return bool(model.origin) and model.thresholds == built_in(model.origin).thresholds


def as_model(model: Model | PathLike | None) -> Model:
    """None stands for `base`. A file that has a built-in model's name comes before that model."""
    if isinstance(model, Model):
        return model
    if model is None:
        return built_in("base")
    if model in BUILT_IN and not os.path.isfile(model):
        return built_in(model)
    if isinstance(model, str) and model.startswith(HUB):
        return load_model(hub_file(model, "model.safetensors"))
    return load_model(model)
