"""The Siamese network: a table of token vectors, an encoder and a head."""

from typing import Any, NamedTuple

import numpy as np

from npsim.errors import UsageError
from npsim.nn.arrays import Batch, Encoded, Floats, Ints, Texts, distinct
from npsim.nn.encoders import Encoder
from npsim.nn.heads import Head
from npsim.nn.layer import Layer, Saved
from npsim.nn.ops import gather_forward, gather_masked, unit_backward, unit_forward
from npsim.nn.registry import ENCODERS, HEADS, lookup
from npsim.nn.spec import ModelSpec


class EncodeSaved(NamedTuple):
    encoder: Saved
    unit: Any  # These are the unit vectors and their former lengths, if the head wants them.


class Network(Layer):
    """Both texts of every pair go through one encoder in one batch, so their gradients add up."""

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.encoder: Encoder = lookup(ENCODERS, spec.encoder)(D, spec, rng)
        self.head: Head = lookup(HEADS, spec.head)(self.encoder.width, spec, rng)

    def look_up(
        self, table: Floats, texts: Texts, mask: Floats | None = None, needs_dx: bool = False
    ) -> tuple[Batch, Ints]:
        """The batch for some texts, with dropout applied, and the table rows that it holds."""
        used, rows = distinct(texts.tokens.values, len(table))
        if mask is None:
            x, kept = gather_forward(table, used), None
        else:
            x, kept = gather_masked(table, used, mask), mask.nonzero()[0]
        return Batch(x, rows, texts.tokens.starts, self.head.needs_tokens, needs_dx, kept), used

    def encode(self, batch: Batch) -> tuple[Encoded, EncodeSaved]:
        (y, tokens), saved = self.encoder.forward(batch)
        if tokens is None and batch.needs_tokens and self.head.needs_tokens:
            raise UsageError(
                "This head reads tokens: the encoder must return Encoded(sentences, tokens)."
            )
        if not self.head.unit:
            return Encoded(y, tokens), EncodeSaved(saved, None)
        unit, lengths = unit_forward(y)
        return Encoded(unit, tokens), EncodeSaved(saved, (unit, lengths))

    def encode_backward(self, dencoded: Encoded, saved: EncodeSaved) -> Floats:
        """-> dx: (V, D)"""
        dy, dtokens = dencoded
        if self.head.unit:
            dy = unit_backward(dy, *saved.unit)
        return self.encoder.backward(Encoded(dy, dtokens), saved.encoder)
