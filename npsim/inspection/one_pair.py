"""Send one pair forward and backward through a network, as training does."""

import numpy as np

from npsim.nn.arrays import Batch, Floats, Texts
from npsim.nn.network import Network


def forward_and_backward(network: Network, x: Floats, texts: Texts) -> tuple[float, Floats]:
    """x: (N, D) has a row for each token of the two texts.  -> the raw score, and its slope dx

    With a row of its own, each token gets a gradient of its own, and no two share a node.
    """
    head = network.head
    batch = Batch(x, np.arange(len(x)), texts.tokens.starts, head.needs_tokens)
    encoded, saved_encoder = network.encode(batch)
    raw, saved_head = head.forward(encoded, head.reads(texts), np.array([0]), np.array([1]))
    dencoded = head.backward(np.ones_like(raw), saved_head)
    return float(raw[0]), network.encode_backward(dencoded, saved_encoder)
