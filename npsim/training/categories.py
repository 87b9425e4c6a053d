"""From texts with categories to a model that sorts new ones.

A first run holds some texts out, which measure it and calibrate its probabilities. The second run
learns from every text, as a user with ten examples a category has none to spare.
"""

import dataclasses
import functools
import logging
from typing import Any, cast

import numpy as np

from npsim.data.splits import hold_out_by_category, text_keys
from npsim.errors import NpsimError, UsageError
from npsim.model.builtin import built_in
from npsim.model.categories import FEWEST_TO_CALIBRATE, Categories
from npsim.model.model import Model
from npsim.nn import losses
from npsim.nn.arrays import Floats, Ints
from npsim.nn.ops import gather_backward, unit_forward
from npsim.tables.categories import Categorised, category_key
from npsim.training.checkpoints import Checkpoints
from npsim.training.config import SORTING, SORTING_SETTINGS, override, usual_epochs
from npsim.training.finishing import carried_over
from npsim.training.loop import Fit, fit_epochs
from npsim.training.objectives import LONGEST, Sorting
from npsim.training.starts import from_pretrained

MOST_CATEGORIES = 5000
EXAMPLES = 600_000  # A run sees at most about so many texts.

log = logging.getLogger("npsim")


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
        epochs = usual_epochs(self.texts, EXAMPLES, SORTING.epochs)
        config = override(dataclasses.replace(SORTING, epochs=epochs), options)
        self.config, self.table, self.members = from_pretrained(start, config)
        # Only the first member of an ensemble is gone on from, and under the cosine head.
        self.start = Model(self.config.spec(), self.table, self.members[:1])
        self.facts: dict[str, float] = {}

    def model(self, dev: Categorised | None, checkpoints: Checkpoints) -> Model:
        everything = np.arange(len(self.texts))
        if dev:
            right = self._numbered(dev)
            held = [text for text, number in zip(dev.texts, right, strict=True) if number >= 0]
            rows = everything[~np.isin(text_keys(self.data.texts), text_keys(held))]
            return self._finished(self._measured(rows, held, right[right >= 0], checkpoints))

        is_held = hold_out_by_category(self.texts, self.numbers)
        calibration = None
        if is_held.sum() >= FEWEST_TO_CALIBRATE:
            log.info(f"First run: {is_held.sum():,} texts are held out to measure it.")
            held = [self.texts[row] for row in everything[is_held]]
            first = self._measured(everything[~is_held], held, self.numbers[is_held], checkpoints)
            calibration = first.categories
            log.info(f"Second run: on all {len(self.texts):,} texts.")
        else:
            log.info("There are too few texts to hold some out, so probabilities are only rough.")
        return self._finished(self._trained(everything, calibration, checkpoints))

    def _measured(self, rows: Ints, held: list[str], right: Ints, saver: Checkpoints) -> Model:
        model = self._trained(rows, None, saver)
        assert model.categories
        vectors = model.encode(held, self.threads)
        categories = model.categories.calibrated(vectors, right)
        before = self.start.encode(held, self.threads) @ self._centres(rows).T
        accuracy = float(np.mean(categories.guesses(vectors).best == right))
        log.info(
            f"Accuracy on {len(held):,} held-out texts: {accuracy:.1%}. "
            f"Before training it was {np.mean(before.argmax(axis=1) == right):.1%}."
        )
        self.facts = {"held_out_accuracy": accuracy}
        return dataclasses.replace(model, categories=categories)

    def _trained(self, rows: Ints, calibration: Categories | None, saver: Checkpoints) -> Model:
        texts = [self.texts[row] for row in rows]
        objective = Sorting(texts, self.numbers[rows], self._centres(rows), self.config.seed)
        for fit in fit_epochs(self.members, self.table, objective, None, self.config, self.threads):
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
            provenance=self.config.provenance(),
            categories=categories._replace(centres=centres),
            history=fit.history,
        )

    def _finished(self, model: Model) -> Model:
        thresholds = carried_over(built_in("base"), model, self.texts)
        return dataclasses.replace(
            model, thresholds=thresholds, provenance=model.provenance | self.facts
        )

    def _centres(self, rows: Ints) -> Floats:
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
            f"{name}: {len(self.texts):,} texts in {count:,} categories, which have "
            f"{sizes.min():,} to {sizes.max():,} each."
        )
