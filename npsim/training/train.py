"""`npsim.train`: from pairs to a finished model."""

import dataclasses
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npsim.calibration import IDENTITY, fit_calibration
from npsim.data.benchmarks import load_pairs
from npsim.data.layout import Layout, take_layout
from npsim.data.pairs import SAME, Pairs
from npsim.errors import Interrupted, UsageError
from npsim.files import PathLike, check_output, free_name, is_path
from npsim.model import Model, Trained, as_model, untrained
from npsim.nn.inference import Ensemble
from npsim.nn.registry import Architecture
from npsim.nn.threads import one_blas_thread, thread_count
from npsim.settings import UNTRAINED, Settings, override, preset_settings
from npsim.text.vectors import Vectors, load_vectors
from npsim.thresholds import choose_thresholds
from npsim.training.dev import FEWEST_TO_JUDGE, Dev, Outcome
from npsim.training.epochs import Run, shown
from npsim.training.inputs import (
    augmented,
    describe_vectors,
    prepared,
    training_pairs,
    with_unrelated,
)

CHECKPOINT_SECONDS = 20.0
NEARLY_EQUAL = {True: 0.95, False: 0.98}  # raw, for near-copies only; by whether a model is trained
PATH_SETTINGS = ("pretrain", "wordnet", "retrofit")

log = logging.getLogger("npsim")


def train(
    data: Any = None,
    *,
    dev: Any = None,
    avoid: Sequence[Any] = (),
    preset: str | None = None,
    vectors: Vectors | PathLike | None = None,
    from_model: Model | PathLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = True,
    plot: PathLike | None = None,
    label_range: tuple[float, float] | None = None,
    max_words: int = 100_000,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Train on a file, a benchmark's name, a data frame or (a, b, label) rows.

    No pair that stands in `dev`, or in any of the test sets in `avoid`, is trained on.
    `options` are the fields of `npsim.settings.Settings`, which override the preset, and those of
    `npsim.data.layout.Layout`. With `output` the model is saved there (without `overwrite`, under
    the next free name), and a long run saves its best epoch beside it now and then.
    Ctrl-C raises `Interrupted`, which holds the best epoch.
    """
    layout, threads = take_layout(options), thread_count(threads)
    pretrain = options.pop("pretrain", None)
    for path in filter(None, (output, plot)):
        check_output(path, data, dev, vectors, pretrain, options.get("retrofit"))
    if plot:
        from npsim.plots import check_plot

        check_plot(plot, output, from_model)
    start = None if from_model is None else as_model(from_model)
    if start and vectors:
        raise UsageError("A model brings its own vectors: give --from or --vectors, not both.")
    resumed = start is not None and start.is_trained
    settings = _settings(preset, start if resumed else None, vectors, options)
    competes = (
        preset in (None, "default", "best") and not resumed and options.get("encoder") is None
    )

    avoid = tuple(load_pairs(pairs, "test", layout) for pairs in avoid)
    train_pairs, dev_pairs, avoid = training_pairs(
        data, dev, layout, label_range, settings.seed, avoid
    )
    stages = [(augmented(train_pairs, settings, avoid), dev_pairs)]
    pretrain = settings.pretrain if pretrain is None else pretrain
    if not (isinstance(pretrain, str) and pretrain in ("", "none")):
        stages.insert(0, training_pairs(pretrain, None, Layout(), None, settings.seed, avoid)[:2])
    settings = dataclasses.replace(
        settings, pretrain=Path(stages[0][0].name).name if len(stages) > 1 else ""
    )

    texts = [text for stage in stages for pairs in stage for text in pairs.texts()]
    original = start.vectors if start else load_vectors(vectors, texts, max_words)
    describe_vectors(original, train_pairs.texts(), preset)
    table = original if resumed else prepared(original, settings)
    members = (
        start.members
        if start and resumed
        else [Trained.fresh(settings, table, (settings.seed, k)) for k in range(settings.ensemble)]
    )

    session = _Session(table, untrained(original), settings, threads, competes, output)
    with one_blas_thread:
        for number, (pairs, held) in enumerate(stages, 1):
            if len(stages) > 1:
                log.info(
                    f"{'Training' if number == len(stages) else 'Pre-training'} on {pairs.name}."
                )
            pairs = with_unrelated(pairs, settings, original, (held, *avoid))
            members = session.fit(members, pairs, held, resumed and number == 1)
        model = session.finish()
    if output:
        model = dataclasses.replace(
            model, saved_to=Path(output) if overwrite else free_name(output)
        )
        model.save(model.saved_to or output)
        session.discard_checkpoint()
    if plot:
        from npsim.plots import plot_history

        plot_history(model.history, plot)
    return model


def _settings(
    preset: str | None, start: Model | None, vectors: Any, options: dict[str, Any]
) -> Settings:
    options = {
        name: os.fspath(value) if is_path(value) else value for name, value in options.items()
    }
    if start is None:
        settings = override(preset_settings(preset or "default"), options)
        if (vectors.name if isinstance(vectors, Vectors) else vectors) == "char" and options.get(
            "vector_lr"
        ) is None:  # they start as noise
            return dataclasses.replace(settings, vector_lr=settings.lr)
        return settings
    shape = [field.name for field in dataclasses.fields(Architecture) if field.name != "margin"]
    shape += ["ensemble", "unit_vectors", "retrofit"]
    fixed = {name: getattr(start.settings, name) for name in shape}
    for name, value in fixed.items():
        if options.get(name) not in (None, value):
            raise UsageError(f"The model to go on from has {name} {value}, which cannot change.")
    base = preset_settings(preset) if preset else start.settings
    return override(dataclasses.replace(base, **fixed, pretrain="", wordnet="", augment=0), options)


class _Session:
    """Runs the stages of training, and can make a model of the best epoch at any moment."""

    def __init__(
        self,
        vectors: Vectors,
        rival: Model,
        settings: Settings,
        threads: int,
        competes: bool,
        output: PathLike | None,
    ) -> None:
        self.vectors, self.settings, self.threads, self.competes = (
            vectors,
            settings,
            threads,
            competes,
        )
        self.rival = rival
        self.output = Path(output) if output else None
        self.checkpoint: Path | None = None
        self.saved_at = time.monotonic()

    def fit(self, members: list[Trained], train: Pairs, dev: Pairs, resumed: bool) -> list[Trained]:
        run = Run(members, self.vectors, self.settings, train, Dev(dev, train), self.threads)
        self.run, self.range, self.plain = run, train.range, run.untrained(self.rival)
        try:
            if resumed:
                log.info(f"Going on from a model with dev {run.dev.metric} {shown(run.judge(0))}.")
            if run.learners[0].stepper.weights.size or self.settings.vector_lr:
                for _ in run.epochs():
                    if self.output and time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
                        self._save_checkpoint(self._trained())
            else:
                log.info("This encoder and head have no weights to train.")
                run.judge(0)
        except KeyboardInterrupt:
            if run.best is None:
                raise
            model = self._trained()
            if self.output and self.output.exists():  # half a run must not replace a whole model
                self._save_checkpoint(model)
            elif self.output:
                model.save(self.output)
                self.discard_checkpoint()
                log.info(f"Saved the best epoch so far to {self.output}.")
            raise Interrupted(model) from None
        return run.members()

    def finish(self) -> Model:
        """The best epoch's model, or the untrained one where training has not shown a gain."""
        run, dev, best = self.run, self.run.dev, self.run.best
        assert best is not None
        outcome = dev.run(self.plain, run.dev_texts, self.threads)
        scores = f"dev {dev.metric} {shown(best.score)}, untrained {shown(dev.measure(outcome))}"
        if not self.competes or dev.beats(best.outcome, outcome):
            log.info(f"Kept epoch {best.epoch}: {scores}.")
            model = self._trained()
        else:
            why = (
                scores
                if len(dev.pairs) >= FEWEST_TO_JUDGE
                else f"{len(dev.pairs)} dev pairs are too few to tell"
            )
            log.info(
                f"Training did not help beyond noise ({why}), so the model is the untrained mean. "
                "More pairs may change that."
            )
            settings = dataclasses.replace(
                UNTRAINED, precision=self.settings.precision, calibrate=self.settings.calibrate
            )
            model = self._fitted(
                dataclasses.replace(self.rival, settings=settings), self.plain, outcome
            )
        threshold, expect = model.thresholds.dedupe(self.settings.precision)
        log.info(
            f"Thresholds: yes/no {model.thresholds.match:.3f}; dedupe {threshold:.3f}, {expect}."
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
        table = (
            fit_calibration(outcome.raw, outcome.labels) if self.settings.calibrate else IDENTITY
        )
        model = dataclasses.replace(
            model, calibration=table, label_range=self.range, history=self.run.history
        )
        unrelated = self.run.dev.unrelated(ensemble, self.plain, self.run.dev_texts)
        floor, nearly_equal = model.calibrate(
            np.array([unrelated, NEARLY_EQUAL[model.is_trained]])
        ).tolist()
        scores, source = model.calibrate(outcome.raw), f"{len(self.run.dev.pairs):,} dev pairs"
        thresholds = choose_thresholds(scores, outcome.labels >= SAME, nearly_equal, source, floor)
        return dataclasses.replace(model, thresholds=thresholds)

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
