"""Take in a learner's own encoder or head, once it has shown that it has the right shape."""

import copy
from typing import Any

import numpy as np

from npsim.errors import UsageError
from npsim.inspection.pieces import TEXTS, WIDTH, WORDS, make_texts
from npsim.nn.arrays import Batch, Encoded
from npsim.nn.encoders import Encoder
from npsim.nn.heads import Head
from npsim.nn.layer import Layer, Parameter
from npsim.nn.registry import ENCODERS, HEADS
from npsim.training.config import TrainConfig


def register_encoder(name: str, encoder: type) -> None:
    """Make a subclass of `npsim.nn.encoders.Encoder` available as `encoder=name`."""
    _check_entry(ENCODERS, name, encoder, Encoder)
    rng, tokens = np.random.default_rng(0), make_texts(TEXTS).tokens
    piece, x = encoder(WIDTH, TrainConfig(), rng), rng.standard_normal((WORDS, WIDTH), np.float32)
    _check_parameters(piece)
    _require(hasattr(piece, "width"), encoder, "__init__ must set self.width")
    y, saved = _both(
        piece.forward(Batch(x, tokens.values, tokens.starts)), encoder, "Encoded(sentences)"
    )
    shaped = isinstance(y, Encoded) and y.sentences.shape == (len(tokens), piece.width)
    _require(shaped, encoder, "forward must return Encoded(sentences), a row of `width` per text")
    dx = piece.backward(y, saved)
    _require(
        getattr(dx, "shape", None) == x.shape, encoder, "backward must return dx, shaped like x"
    )
    ENCODERS[name] = encoder


def register_head(name: str, head: type) -> None:
    """Make a subclass of `npsim.nn.heads.Head` available as `head=name`."""
    _check_entry(HEADS, name, head, Head)
    rng, texts, left = np.random.default_rng(0), make_texts(TEXTS), np.arange(0, len(TEXTS), 2)
    piece, sizes = head(WIDTH, TrainConfig(), rng), (len(texts), len(texts.tokens.values))
    y = Encoded(*(0.3 * rng.standard_normal((size, WIDTH), np.float32) for size in sizes))
    _check_parameters(piece)
    texts = piece.reads(texts)
    raw, saved = _both(piece.forward(y, texts, left, left + 1), head, "raw")
    _require(np.shape(raw) == left.shape, head, "forward must return one raw score per pair")
    swapped = piece.forward(y, texts, left + 1, left)[0]
    _require(
        np.allclose(raw, swapped, atol=1e-6), head, "forward must be symmetric in left and right"
    )
    dy = piece.backward(np.ones_like(raw), saved)
    shaped = isinstance(dy, Encoded) and dy.sentences.shape == y.sentences.shape
    _require(shaped, head, "backward must return Encoded(dsentences), shaped like the sentences")
    HEADS[name] = head


def _check_entry(table: dict[str, Any], name: str, piece: Any, base: type) -> None:
    if isinstance(table.get(name), str):
        raise UsageError(f"{name!r} is built in: choose another name.")
    if not (isinstance(piece, type) and issubclass(piece, base)):
        raise UsageError(f"Register the class itself, a subclass of {base.__name__}.")


def _check_parameters(piece: Layer) -> None:
    """A parameter that `parameters()` cannot reach would not be checked, trained or saved."""
    copied: dict[int, Any] = {}
    copy.deepcopy([piece, _class_parameters(piece)], copied)
    count = sum(isinstance(item, Parameter) for item in copied.values())
    rule = "__init__ must keep each Parameter in an attribute, a Layer, a list, a tuple or a dict"
    _require(count == len(piece.parameters()), type(piece), rule)


def _class_parameters(piece: Layer) -> list[Parameter]:
    return [item for item in vars(type(piece)).values() if isinstance(item, Parameter)]


def _both(result: Any, piece: type, output: str) -> Any:
    pair = type(result) is tuple and len(result) == 2
    _require(pair, piece, f"forward must return two things: {output}, and what backward needs")
    return result


def _require(holds: bool, piece: type, rule: str) -> None:
    if not holds:
        raise UsageError(f"{piece.__name__}.{rule}.")
