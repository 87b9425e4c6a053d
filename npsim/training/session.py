"""The stages of a training run, and the model that comes of them."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from npsim.calibration import IDENTITY, fit_calibration
from npsim.errors import Interrupted
from npsim.files import PathLike, free_name
from npsim.model import Model, Trained
from npsim.nn.inference import Ensemble
from npsim.retrieval.guard import Guard
from npsim.settings import UNTRAINED, Settings, override
from npsim.tables.pairs import SAME, Pairs
from npsim.text.vectors import Vectors
from npsim.thresholds import choose_thresholds
from npsim.training.dev import Dev, Outcome
from npsim.training.epochs import Run, shown

CHECKPOINT_SECONDS = 20.0
NEARLY_EQUAL = {True: 0.95, False: 0.98}  # raw, for near-copies only; by whether a model is trained
PATH_SETTINGS = ("pretrain", "wordnet", "retrofit")

log = logging.getLogger("npsim")


class Session:
    """Runs the stages of training, and can make a model of the best epoch at any moment."""

    def __init__(
        self,
        vectors: Vectors,
        rival: Model,
        settings: Settings,
        threads: int,
        competes: bool,
        own_labels: bool,
        output: PathLike | None,
    ) -> None:
        self.vectors, self.rival, self.settings = vectors, rival, settings
        self.threads, self.competes = threads, competes
        self.own_labels = own_labels
        self.output = Path(output) if output else None
        self.checkpoint: Path | None = None
        self.saved_at = time.monotonic()
        self.runs: list[Run] = []

    @property
    def run(self) -> Run:
        """The latest stage that has a best epoch."""
        return [run for run in self.runs if run.best][-1]

    def fit(self, members: list[Trained], train: Pairs, dev: Pairs, resumed: bool) -> list[Trained]:
        run = Run(members, self.vectors, self.settings, train, Dev(dev, train), self.threads)
        self.runs.append(run)
        if resumed:
            log.info(f"Going on from a model with dev {run.dev.metric} {shown(run.judge(0))}.")
        if run.learners[0].stepper.weights.size or self.settings.vector_lr:
            for _ in run.epochs():
                if self.output and time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
                    self._save_checkpoint(self._trained())
        else:
            log.info("This encoder and head have no weights to train.")
            run.judge(0)
        return run.members()

    @contextlib.contextmanager
    def saving_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if not any(run.best for run in self.runs):
                raise
            model = self._trained()
            if self.output and self.output.exists():  # half a run must not replace a whole model
                self._save_checkpoint(model)
            elif self.output:
                model.save(self.output)
                self.discard_checkpoint()
                log.info(f"Saved the best epoch so far to {self.output}.")
            raise Interrupted(model) from None

    def finish(self, start: Model | None) -> Model:
        """The best epoch's model, or the untrained one where training has not shown a gain."""
        run, dev, best = self.run, self.run.dev, self.run.best
        assert best is not None
        if start and best.epoch == 0:
            log.info("No epoch beat the model that training went on from, so it is unchanged.")
            return dataclasses.replace(start, history=run.history)
        plain = run.untrained(self.rival)
        outcome = dev.run(plain, run.dev_texts, self.threads)
        scores = f"dev {dev.metric} {shown(best.score)}, untrained {shown(dev.measure(outcome))}"
        if not self.competes or dev.beats(best.outcome, outcome):
            log.info(f"Kept epoch {best.epoch}: {scores}.")
            if best.score <= {"auc": 0.5}.get(dev.metric, 0):
                log.info("On dev, this model is no better than chance.")
            model = self._trained()
        else:
            why = dev.too_few(outcome) or scores
            log.info(
                f"Training did not help beyond noise ({why}), so the model is the untrained mean. "
                "More pairs may change that."
            )
            settings = dataclasses.replace(
                UNTRAINED, precision=self.settings.precision, calibrate=self.settings.calibrate
            )
            model = self._fitted(dataclasses.replace(self.rival, settings=settings), plain, outcome)
        threshold, expect = model.thresholds.dedupe(self.settings.precision)
        precision = self.settings.precision
        when = "" if model.thresholds.has_shown(precision) else f" (with --precision {precision:g})"
        log.info(
            f"Thresholds: yes/no {model.thresholds.match:.3f}; dedupe {threshold:.3f}{when}, "
            f"{expect}."
        )
        return model

    def _trained(self) -> Model:
        assert self.run.best is not None
        # A model is shared more widely than the folders that it was trained in.
        names = {name: Path(getattr(self.settings, name)).name for name in PATH_SETTINGS}
        model = Model(override(self.settings, names), self.vectors, self.run.members())
        return self._fitted(model, self.run.best.ensemble, self.run.best.outcome)

    def _fitted(self, model: Model, ensemble: Ensemble, outcome: Outcome) -> Model:
        """With its calibration and thresholds set on dev."""
        run, dev = self.run, self.run.dev
        table = (
            fit_calibration(outcome.raw, outcome.labels) if self.settings.calibrate else IDENTITY
        )
        model = dataclasses.replace(
            model, calibration=table, label_range=run.label_range, history=run.history
        )
        unrelated = dev.unrelated(ensemble, run.untrained(self.rival), run.dev_texts)
        floor, nearly_equal = model.calibrate(
            np.array([unrelated, NEARLY_EQUAL[model.is_trained]])
        ).tolist()
        scores, source = model.calibrate(outcome.raw), f"{len(dev.pairs):,} dev pairs"
        strengths = functools.partial(Guard(model).strengths, *dev.sides(outcome), scores)
        same = outcome.labels >= SAME
        thresholds = choose_thresholds(scores, same, nearly_equal, source, floor, strengths)
        own = self.own_labels and model.is_trained and dev.pairs.kind != "matching"
        return dataclasses.replace(model, thresholds=thresholds._replace(own=own))

    def _save_checkpoint(self, model: Model) -> None:
        assert self.output is not None
        self.checkpoint = self.checkpoint or free_name(
            self.output.with_stem(f"{self.output.stem}.partial")
        )
        model.save(self.checkpoint)
        self.saved_at = time.monotonic()
        log.info(f"Saved the best epoch so far to {self.checkpoint}; --from goes on from it.")

    def discard_checkpoint(self) -> None:
        if self.checkpoint:
            self.checkpoint.unlink(missing_ok=True)
