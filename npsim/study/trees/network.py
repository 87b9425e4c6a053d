"""A Tree-LSTM and a head, in the shape that the trainer knows.

A text's tokens are its nodes. In the place of its letters it carries their parents.
"""

from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.heads import Manhattan
from npsim.nn.network import EncodeSaved, Network
from npsim.nn.spec import ModelSpec
from npsim.study.trees.forest import Forest, plant
from npsim.study.trees.head import Grades
from npsim.study.trees.tree_lstm import Binary, ChildSum

CELLS = {"dependency": ChildSum, "constituency": Binary}
HEADS = {"Tai's": Grades, "Manhattan": Manhattan}


class TreeBatch(NamedTuple):
    x: Floats
    forest: Forest
    kept: Ints | None
    needs_dx: bool


class TreeNetwork(Network):
    def __init__(self, trees: str, head: str, D: int, H: int, rng: np.random.Generator) -> None:
        self.cell = CELLS[trees](D, H, rng)
        self.head = HEADS[head](H, ModelSpec(curve="exp"), rng)

    def look_up(
        self, table: Floats, texts: Texts, mask: Floats | None = None, needs_dx: bool = False
    ) -> tuple[Any, Ints]:
        assert texts.letters is not None
        batch, used = super().look_up(table, texts, mask, needs_dx)
        return TreeBatch(batch.x, plant(batch.rows, texts.letters), batch.kept, needs_dx), used

    def encode(self, batch: Any) -> tuple[Encoded, Any]:
        roots, saved = self.cell.forward(batch.x, batch.forest, batch.kept)
        return Encoded(roots), (saved, batch.needs_dx)

    def encode_backward(self, dencoded: Encoded, saved: EncodeSaved) -> Floats:
        return self.cell.backward(dencoded.sentences, *saved)
