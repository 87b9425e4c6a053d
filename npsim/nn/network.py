"""The Siamese network: table -> encoder -> head, and the same list reversed."""

from typing import Any

import numpy as np

from npsim.errors import UsageError
from npsim.nn.arrays import Batch, Encoded, Floats, Ints, Texts, distinct
from npsim.nn.encoders import Encoder
from npsim.nn.heads import Head
from npsim.nn.layer import Layer
from npsim.nn.ops import gather_forward, gather_masked, unit_backward, unit_forward
from npsim.nn.registry import ENCODERS, HEADS, Architecture, lookup


class Network(Layer):
    """Both texts of every pair go through one encoder in one batch, so their gradients add up."""

    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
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

    def encode(self, batch: Batch) -> tuple[Encoded, Any]:
        (y, tokens), saved = self.encoder.forward(batch)
        if tokens is None and batch.needs_tokens and self.head.needs_tokens:
            raise UsageError(
                "This head reads tokens: the encoder must return Encoded(sentences, tokens)."
            )
        unit = unit_forward(y) if self.head.unit else (y, None)
        return Encoded(unit[0], tokens), (saved, unit)

    def forward(self, batch: Batch, texts: Texts, left: Ints, right: Ints) -> tuple[Floats, Any]:
        """-> raw: (P,)"""
        encoded, saved_encode = self.encode(batch)
        raw, saved_head = self.head.forward(encoded, self.head.reads(texts), left, right)
        return raw, (saved_encode, saved_head)

    def backward(self, draw: Floats, saved: Any) -> Floats:
        """draw: (P,) -> dx: (V, D)"""
        (saved_encoder, unit), saved_head = saved
        dy, dtokens = self.head.backward(draw, saved_head)
        if self.head.unit:
            dy = unit_backward(dy, *unit)
        return self.encoder.backward(Encoded(dy, dtokens), saved_encoder)
