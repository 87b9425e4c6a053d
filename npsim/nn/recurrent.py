"""Direction, depth and skip connections around any recurrent cell."""

from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Batch, Floats, Ints
from npsim.nn.cells import Cell
from npsim.nn.layer import Layer, LinearSaved, Saved
from npsim.nn.ops import gather_backward, gather_forward, gather_into
from npsim.nn.packing import pack
from npsim.nn.spec import ModelSpec


class Projected(NamedTuple):
    """A cell's input, wx = x W + b."""

    wx: Floats
    saved: LinearSaved


class Reading(NamedTuple):
    """One cell's pass over a batch."""

    h: Floats  # (M, H)
    node: Ints  # (N,) the row of h that belongs to each token
    saved: Saved


class LevelSaved(NamedTuple):
    batch: Batch
    projected: list[Projected]
    readings: list[Reading]


class Level(Layer):
    """One layer of a stack: a cell that reads forwards, and perhaps one that reads backwards.

    Its output is a `Batch` like its input: vectors, and the row that belongs to each token.
    """

    def __init__(self, cells: list[Cell], skip: bool) -> None:
        self.cells = cells
        self.skip = skip
        # The states of a lone cell are the output as they stand, which saves a copy.
        self.is_plain = len(cells) == 1 and not skip

    def project(self, batch: Batch) -> list[Projected]:
        return [Projected(*cell.input.forward(batch.x, batch.kept)) for cell in self.cells]

    def forward(self, batch: Batch) -> tuple[Batch, LevelSaved]:
        """A token's output is each cell's state side by side, plus its input if `skip` is set."""
        projected = batch.projected or self.project(batch)
        readings = []
        for direction, cell in enumerate(self.cells):
            wx = projected[direction].wx
            packed = pack(batch.rows, batch.starts, len(wx), reverse=direction == 1)
            h, saved_cell = cell.forward(wx, packed)
            readings.append(Reading(h, packed.node, saved_cell))
        saved = LevelSaved(batch, projected, readings)
        if self.is_plain:
            return Batch(readings[0].h, readings[0].node, batch.starts), saved

        N, H = len(batch.rows), readings[0].h.shape[1]
        y = np.empty((N, len(readings) * H), batch.x.dtype)
        for direction, reading in enumerate(readings):
            gather_into(y, direction, reading.h, reading.node)
        if self.skip:
            y += gather_forward(batch.x, batch.rows)
        return Batch(y, np.arange(N), batch.starts), saved

    def backward(self, dy: Floats, saved: LevelSaved) -> Any:
        """-> dx, which is None if the batch does not need it"""
        batch = saved.batch
        dx = gather_backward(dy, batch.rows, len(batch.x)) if self.skip else None
        for direction, (cell, reading) in enumerate(zip(self.cells, saved.readings, strict=True)):
            if self.is_plain:
                dh = dy
            else:
                M, H = reading.h.shape
                own_columns = dy[:, direction * H : (direction + 1) * H].copy()
                dh = gather_backward(own_columns, reading.node, M)
            dwx = cell.backward(dh, reading.saved)
            dx_cell = cell.input.backward(dwx, saved.projected[direction].saved, batch.needs_dx)
            dx = dx_cell if dx is None else dx + dx_cell
        return dx


class Stack(Layer):
    """`spec.layers` levels, of which each reads the states of the one below."""

    def __init__(self, cell: type[Cell], D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        directions = 2 if spec.bidirectional else 1
        self.width = directions * spec.hidden
        self.levels: list[Level] = []
        for depth in range(spec.layers):
            input_width = self.width if depth else D
            cells = [cell(input_width, spec, rng) for _ in range(directions)]
            self.levels.append(Level(cells, skip=spec.skip_connections and depth > 0))

    def first_cells(self) -> list[Cell]:
        return self.levels[0].cells

    def project(self, batch: Batch) -> list[Projected]:
        return self.levels[0].project(batch)

    def forward(self, batch: Batch) -> tuple[Batch, list[LevelSaved]]:
        saved = []
        for level in self.levels:
            batch, saved_level = level.forward(batch)
            saved.append(saved_level)
        return batch, saved

    def backward(self, dy: Floats, saved: list[LevelSaved]) -> Floats:
        for level, saved_level in zip(reversed(self.levels), reversed(saved), strict=True):
            dy = level.backward(dy, saved_level)
        return dy
