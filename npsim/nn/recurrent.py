"""Direction, depth and skip connections around any recurrent cell."""

from typing import Any

import numpy as np

from npsim.nn.arrays import Batch, Floats
from npsim.nn.layer import Layer
from npsim.nn.ops import gather_backward, gather_forward, gather_into
from npsim.nn.packing import pack
from npsim.nn.registry import Architecture


class Level(Layer):
    """One layer of a stack: a cell that reads forwards, and perhaps one that reads backwards.

    Its output is a `Batch` like its input: vectors, and the row that belongs to each token.
    """

    def __init__(self, cells: list[Any], skip: bool) -> None:
        self.cells, self.skip = cells, skip

    def project(self, batch: Batch) -> list[tuple[Floats, Any]]:
        return [cell.input.forward(batch.x, batch.kept) for cell in self.cells]

    def forward(self, batch: Batch) -> tuple[Batch, Any]:
        runs, projected = [], batch.projected or self.project(batch)
        for k, cell in enumerate(self.cells):
            wx = projected[k][0]
            packed = pack(batch.rows, batch.starts, len(wx), reverse=k == 1)
            h, saved = cell.forward(wx, packed)
            runs.append((h, saved, packed.node))
        if len(runs) == 1 and not self.skip:
            y, _, rows = runs[0]
        else:
            rows, H = np.arange(len(batch.rows)), runs[0][0].shape[1]
            y = np.empty((len(rows), len(runs) * H), batch.x.dtype)
            for k, (h, _, node) in enumerate(runs):
                gather_into(y, k, h, node)
            if self.skip:
                y += gather_forward(batch.x, batch.rows)
        return Batch(y, rows, batch.starts), (batch, projected, runs)

    def backward(self, dy: Floats, saved: Any) -> Any:
        batch, projected, runs = saved
        dx = gather_backward(dy, batch.rows, len(batch.x)) if self.skip else None
        for k, (cell, (h, saved_cell, node)) in enumerate(zip(self.cells, runs, strict=True)):
            if len(runs) == 1 and not self.skip:
                dh = dy
            else:
                dh = gather_backward(np.split(dy, len(runs), axis=1)[k].copy(), node, len(h))
            dwx = cell.backward(dh, saved_cell)
            dx_cell = cell.input.backward(dwx, projected[k][1], batch.needs_dx)
            dx = dx_cell if dx is None else dx + dx_cell
        return dx


class Stack(Layer):
    """`spec.layers` levels, each reading the states of the one below."""

    def __init__(self, cell: Any, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        directions = 2 if spec.bidirectional else 1
        self.width = directions * spec.hidden
        self.levels = [
            Level(
                [cell(self.width if depth else D, spec, rng) for _ in range(directions)],
                skip=spec.skip_connections and depth > 0,
            )
            for depth in range(spec.layers)
        ]

    def project(self, batch: Batch) -> Any:
        return self.levels[0].project(batch)

    def forward(self, batch: Batch) -> tuple[Batch, Any]:
        saved = []
        for level in self.levels:
            batch, saved_level = level.forward(batch)
            saved.append(saved_level)
        return batch, saved

    def backward(self, dy: Floats, saved: Any) -> Any:
        for level, saved_level in zip(self.levels[::-1], saved[::-1], strict=True):
            dy = level.backward(dy, saved_level)
        return dy
