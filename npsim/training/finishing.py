"""From the best epoch to a finished model: choose it or its rival, calibrate, set thresholds."""

import dataclasses
import functools
import logging
import math
from dataclasses import dataclass

import numpy as np

from npsim.model.calibration import IDENTITY, fit_calibration
from npsim.model.guard import Guard
from npsim.model.model import Model
from npsim.model.thresholds import Thresholds, choose_thresholds
from npsim.nn.arrays import Floats
from npsim.tables.pairs import SAME
from npsim.text.vectors import Vectors
from npsim.training.config import TrainConfig, recalled
from npsim.training.dev import Dev, Outcome
from npsim.training.loop import Fit, shown
from npsim.training.word_weight import word_weight

NEARLY_EQUAL = 0.95  # Under a trained model, only near-copies have this raw score.
# People label pairs that look alike, so on others a trained model may be sure and wrong. Dedupe
# does not believe it where the cosine of the mean token vectors is below this.
RELATED_COSINE = 0.6
COMPARED_TEXTS = 2500  # With no labelled pairs, all pairs of so many texts set the thresholds.

log = logging.getLogger("npsim")


@dataclass(frozen=True)
class Finisher:
    """It can make a model of any epoch, which is how an interrupted run still gives one."""

    vectors: Vectors
    rival: Model
    dev: Dev
    config: TrainConfig
    label_range: tuple[float, float] | None
    own_labels: bool

    def trained(self, fit: Fit) -> Model:
        model = Model(self.config.spec(), self.vectors, fit.members)
        if model.is_trained:
            own = self.own_labels and self.dev.pairs.kind != "matching"
            start = model.thresholds._replace(
                cautious=NEARLY_EQUAL, related=RELATED_COSINE, own=own
            )
            model = dataclasses.replace(model, thresholds=start)
        return self._set_on_dev(model, fit.outcome, fit, self.config)

    def winner(self, fit: Fit, competes: bool, threads: int) -> Model:
        """The best epoch's model, or the rival if training had to show a gain and has not."""
        dev, rival, config = self.dev, self.rival, self.config
        outcome = dev.run(rival.ensemble, rival.tokenize(dev.texts), threads)
        name = rival.origin or "mean"
        scores = f"dev {dev.metric} {shown(fit.score)}, {name} {shown(dev.measure(outcome))}"
        if not competes or dev.beats(fit.outcome, outcome):
            log.info(f"Kept epoch {fit.epoch}: {scores}.")
            if fit.score <= dev.chance:
                log.info("On dev, this model is no better than chance.")
            model = self.trained(fit)
        else:
            log.info(
                f"Training did not help beyond noise ({dev.too_few(outcome) or scores}), so the "
                f"model is `{name}`. More pairs may change that."
            )
            used = dataclasses.replace(
                recalled(rival.spec, rival.provenance),
                precision=config.precision,
                calibrate=config.calibrate,
            )
            model = self._set_on_dev(rival, outcome, fit, used)
        log.info(f"Thresholds: {model.thresholds.describe()}.")
        return dataclasses.replace(model, word_weight=word_weight(model, dev, threads))

    def _set_on_dev(self, model: Model, outcome: Outcome, fit: Fit, config: TrainConfig) -> Model:
        """The thresholds of `model` come in as raw scores."""
        dev = self.dev
        table = fit_calibration(outcome.raw, outcome.labels) if config.calibrate else IDENTITY
        model = dataclasses.replace(model, calibration=table)
        scores = model.calibrate(outcome.raw)
        raw = model.thresholds.match, model.thresholds.cautious, dev.unrelated(model, self.rival)
        usual, nearly_equal, floor = model.calibrate(np.array(raw)).tolist()
        chosen = choose_thresholds(
            scores,
            outcome.labels >= SAME,
            nearly_equal,
            source=f"{len(dev.pairs):,} dev pairs",
            floor=floor,
            usual=usual,
            strengths=functools.partial(Guard(model).strengths, *dev.sides(outcome), scores),
        )
        thresholds = chosen._replace(
            precision=config.precision, related=model.thresholds.related, own=model.thresholds.own
        )
        return dataclasses.replace(
            model,
            thresholds=thresholds,
            label_range=self.label_range,
            provenance=model.provenance | config.provenance(),
            history=fit.history,
        )


def carried_over(base: Model, model: Model, texts: list[str]) -> Thresholds:
    """With no labels, each threshold is set to pass as many pairs as the base model's does."""
    sample = texts[:: math.ceil(len(texts) / COMPARED_TEXTS)]

    def sorted_scores(scorer: Model) -> Floats:
        vectors = scorer.encode(sample)
        return np.sort((vectors @ vectors.T)[np.triu_indices(len(sample), 1)])

    before, after = (np.append(sorted_scores(scorer), 1) for scorer in (base, model))

    def carried(threshold: float) -> float:
        return float(np.clip(np.interp(threshold, before, after), 0, 1))

    old = base.thresholds
    return old._replace(
        match=carried(old.match),
        cautious=carried(old.cautious),
        curve=[[carried(threshold), *figures] for threshold, *figures in old.curve],
        source=f"{old.source} for the built-in model, so only a guess for this one",
    )
