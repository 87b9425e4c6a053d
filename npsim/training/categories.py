"""From texts with categories to a model that sorts new ones.

A trial run holds some texts out, which measure it and calibrate its probabilities. The last run
learns from every text, as a user with ten examples a category has none to spare.
"""

import contextlib
import dataclasses
import functools
import itertools
import logging
from typing import Any, NamedTuple, cast

import numpy as np

from npsim.data.splits import hold_out_by_category, text_keys
from npsim.errors import NpsimError, UsageError
from npsim.model.builtin import built_in
from npsim.model.categories import FEWEST_TO_CALIBRATE, Categories
from npsim.model.model import Model
from npsim.nn import losses
from npsim.nn.arrays import Floats, Ints
from npsim.nn.ops import gather_backward, unit_forward
from npsim.runtime.progress import quiet
from npsim.tables.categories import Categorised, category_key
from npsim.training.checkpoints import Checkpoints
from npsim.training.config import SORTING, SORTING_SETTINGS, override, usual_epochs
from npsim.training.finishing import carried_over
from npsim.training.loop import Fit, fit_epochs
from npsim.training.objectives import LONGEST, Sorting
from npsim.training.starts import from_pretrained

MOST_CATEGORIES = 5000
EXAMPLES = 600_000  # A run sees at most about so many texts.
ENOUGH_HELD_OUT, MOST_TRIALS = 200, 5  # With few texts, the trial is run again on other ones.
ENOUGH_TEXTS = 200  # From fewer, steps of the usual size would undo more than they teach.

log = logging.getLogger("npsim")


class HeldOut(NamedTuple):
    cosines: Floats  # (N, C) with each centre, after training
    right: Ints
    was_right: Floats  # Whether the nearest centre was the right one before training.


class Sorter:
    def __init__(
        self, data: Categorised, start: Model, options: dict[str, Any], threads: int
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        if unknown := sorted(options.keys() - set(SORTING_SETTINGS)):
            raise UsageError(
                f"{data.name} holds categories, and [[{unknown[0]}]] is only for pairs."
            )
        self.data, self.threads = data, threads
        self.names = sorted(set(data.categories))
        self.numbers = self._numbered(data)
        self.texts = [text[:LONGEST] for text in data.texts]
        self._check_categories()
        caution = min(1, len(self.texts) / ENOUGH_TEXTS)
        usual = dataclasses.replace(
            SORTING,
            epochs=usual_epochs(self.texts, EXAMPLES, SORTING.epochs),
            lr=SORTING.lr * caution,
            vector_lr=SORTING.vector_lr * caution,
        )
        config = override(usual, options)
        self.config, self.table, self.members = from_pretrained(start, config)
        # Only the first member of an ensemble is gone on from, and under the cosine head.
        self.start = Model(self.config.spec(), self.table, self.members[:1])
        self.facts: dict[str, float] = {}

    def model(self, dev: Categorised | None, saver: Checkpoints) -> Model:
        everything = np.arange(len(self.texts))
        if dev:
            right = self._numbered(dev)
            held = [text for text, number in zip(dev.texts, right, strict=True) if number >= 0]
            rows = everything[~np.isin(text_keys(self.data.texts), text_keys(held))]
            if not held or len(set(self.numbers[rows])) < len(self.names):
                raise NpsimError(f"{dev.name} needs other texts of the same categories.")
            model = self._trained(rows, None, saver)
            calibration = self._calibration([self._held_out(model, rows, held, right[right >= 0])])
            centres = cast(Categories, model.categories).centres
            model = dataclasses.replace(model, categories=calibration._replace(centres=centres))
        else:
            calibration = self._calibration(self._trials(saver))
            log.info(f"Training on all {len(self.texts):,} texts.")
            model = self._trained(everything, calibration, saver)
        return dataclasses.replace(
            model, thresholds=carried_over(built_in("base"), model, self.texts)
        )

    def _trials(self, saver: Checkpoints) -> list[HeldOut]:
        log.info("A trial holds some texts out, to measure one network.")
        trials: list[HeldOut] = []
        for draw in range(MOST_TRIALS):
            is_held = hold_out_by_category(self.texts, self.numbers, draw)
            rows, held = np.flatnonzero(~is_held), list(itertools.compress(self.texts, is_held))
            with quiet() if len(held) < ENOUGH_HELD_OUT else contextlib.nullcontext():
                model = self._trained(rows, None, saver, members=1)
            trials.append(self._held_out(model, rows, held, self.numbers[is_held]))
            if sum(len(trial.right) for trial in trials) >= ENOUGH_HELD_OUT:
                break
        return trials

    def _held_out(self, model: Model, rows: Ints, texts: list[str], right: Ints) -> HeldOut:
        after = model.encode(texts, self.threads) @ cast(Categories, model.categories).centres.T
        before = self.start.encode(texts, self.threads) @ self._centres(rows).T
        return HeldOut(after, right, before.argmax(axis=1) == right)

    def _calibration(self, trials: list[HeldOut]) -> Categories:
        """Its centres are still the untrained ones."""
        cosines, right, was_right = map(np.concatenate, zip(*trials, strict=True))
        categories = Categories(self.names, self._centres(slice(None)), self.data.text_columns)
        if len(right) < FEWEST_TO_CALIBRATE:
            log.info("There are too few texts to measure it, so its probabilities are only rough.")
            return categories
        accuracy = float(np.mean(cosines.argmax(axis=1) == right))
        self.facts["held_out_accuracy"] = accuracy
        log.info(
            f"Accuracy on {len(right):,} held-out texts: {accuracy:.1%}. "
            f"Before training it was {was_right.mean():.1%}."
        )
        return categories.calibrated(cosines, right)

    def _trained(
        self,
        rows: Ints,
        calibration: Categories | None,
        saver: Checkpoints,
        members: int | None = None,
    ) -> Model:
        texts = [self.texts[row] for row in rows]
        objective = Sorting(texts, self.numbers[rows], self._centres(rows), self.config.seed)
        start = self.members[:members]
        for fit in fit_epochs(start, self.table, objective, None, self.config, self.threads):
            saver.offer(functools.partial(self._of_epoch, fit, calibration))
        return self._of_epoch(fit, calibration)

    def _of_epoch(self, fit: Fit, calibration: Categories | None) -> Model:
        learned = [cast(losses.Categories, loss).centres.value for loss in fit.losses]
        centres, _ = unit_forward(np.hstack([unit_forward(each)[0] for each in learned]))
        categories = calibration or Categories(self.names, centres, self.data.text_columns)
        return Model(
            self.config.spec(),
            self.table,
            fit.members,
            provenance=self.config.provenance() | self.facts,
            categories=categories._replace(centres=centres),
            history=fit.history,
        )

    def _centres(self, rows: Ints | slice) -> Floats:
        """Each category starts at the mean of its texts."""
        sums = gather_backward(self._start_vectors[rows], self.numbers[rows], len(self.names))
        return unit_forward(sums)[0]

    @functools.cached_property
    def _start_vectors(self) -> Floats:
        return self.start.encode(self.texts, self.threads)

    def _numbered(self, data: Categorised) -> Ints:
        """A category that training does not have gets -1."""
        number_of = {category_key(name): k for k, name in enumerate(self.names)}
        return np.array([number_of.get(category_key(name), -1) for name in data.categories])

    def _check_categories(self) -> None:
        count, name = len(self.names), self.data.name
        if not 2 <= count <= MOST_CATEGORIES:
            raise NpsimError(
                f"{name} needs from 2 to {MOST_CATEGORIES:,} categories, not {count:,}."
            )
        sizes = np.bincount(self.numbers)
        log.info(
            f"{name}: {len(self.texts):,} texts in {count:,} categories. The smallest has "
            f"{sizes.min():,}."
        )
