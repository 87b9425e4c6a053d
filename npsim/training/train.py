"""`npsim.train`: from pairs or categories to a finished model."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from npsim.data.benchmarks import benchmark_name, load_pairs
from npsim.errors import NpsimError, UsageError
from npsim.model.builtin import BUILT_IN, as_model, built_in, untrained
from npsim.model.model import Model
from npsim.nn.spec import SPEC_FIELDS
from npsim.reports.figures import check_plot
from npsim.runtime.files import PathLike, Source, is_path
from npsim.runtime.threads import one_blas_thread, thread_count
from npsim.tables.categories import Categorised, pairs_or_categories, read_categorised
from npsim.tables.layout import Layout, take_layout
from npsim.tables.overwriting import writes
from npsim.tables.pairs import Pairs
from npsim.text.vectors import Vectors, default_vectors, load_vectors
from npsim.training.categories import Sorter
from npsim.training.checkpoints import Checkpoints, saved
from npsim.training.config import WHEN_PRETRAINED, TrainConfig, override, preset_settings, recalled
from npsim.training.curves import plot_history
from npsim.training.dev import FEWEST_TO_JUDGE, Dev
from npsim.training.finishing import Finisher
from npsim.training.inputs import (
    augmented,
    describe_vectors,
    prepared,
    training_pairs,
    with_unrelated,
)
from npsim.training.loop import fit_epochs
from npsim.training.objectives import Objective, objective_for
from npsim.training.starts import (
    TABLE_SETTINGS,
    can_start_from,
    fine_tuning,
    from_pretrained,
    from_table,
)

FIXED_BY_A_MODEL = {*SPEC_FIELDS, *TABLE_SETTINGS, "ensemble"}

log = logging.getLogger("npsim")


class Stage(NamedTuple):
    """A run has one stage, or two if it pre-trains."""

    data: Pairs | Objective
    dev: Pairs

    def texts(self) -> list[str]:
        own = self.data.texts() if isinstance(self.data, Pairs) else self.data.texts
        return [*own, *self.dev.texts()]


@writes("output", "plot")
def train(
    data: Source = None,
    *,
    dev: Source = None,
    avoid: Sequence[Source] = (),
    preset: str | None = None,
    vectors: Vectors | PathLike | None = None,
    from_model: Model | PathLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = True,
    plot: PathLike | None = None,
    label_range: tuple[float, float] | None = None,
    max_words: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Train on a file, a benchmark's name, a data frame or (a, b, label) rows.

    A table of texts with a column named `category` or `intent` gives a model that can `classify`.

    No pair that stands in `dev`, or in any of the test sets in `avoid`, is trained on.
    `data` may also be an `Objective` of your own. It needs `dev`, and keeps those pairs out itself.
    `options` are the fields of `TrainConfig`, which override the preset, and those of `Layout`.
    With `output` the model is saved there, or without `overwrite` under the next free name. A long
    run saves its best epoch beside it now and then.
    Ctrl-C raises `Interrupted`, which holds the best epoch.
    """
    layout, threads = take_layout(options), thread_count(threads)
    pretrain = options.pop("pretrain", None)
    if plot:
        check_plot(plot)
    if from_model is not None and vectors:
        raise UsageError(
            "A model brings its own vectors: give [[from_model]] or [[vectors]], not both."
        )
    given = None if from_model is None else as_model(from_model)
    if data is not None and not benchmark_name(data):
        data = pairs_or_categories(data, layout)
    if isinstance(data, Categorised):
        for_pairs = {"avoid": avoid or None, "vectors": vectors, "label_range": label_range}
        for_pairs |= {"pretrain": pretrain, "preset": None if preset == "default" else preset}
        sorter = Sorter(data, given or built_in("base"), options | for_pairs, threads)
        held = None if dev is None else read_categorised(dev, layout)
        with one_blas_thread, Checkpoints(output) as checkpoints:
            model = saved(sorter.model(held, checkpoints), output, overwrite)
        return _plotted(model, plot)

    # A trained model goes on as it is. A built-in one is only where training starts.
    resumed = given if given and given.is_trained else None
    config = _config(preset, resumed, vectors, options)
    # Unless a certain network was asked for, it must beat a rival: the model that it starts from.
    preset = preset or "default"
    competes = not resumed and preset in WHEN_PRETRAINED and not options.get("encoder")

    # The data
    tests = tuple(load_pairs(pairs, "test", layout) for pairs in avoid)
    stage, unseen = _main_stage(data, dev, layout, label_range, tests, config)
    if len(stage.dev) < FEWEST_TO_JUDGE and resumed:
        raise NpsimError(
            f"{len(stage.dev)} dev pairs are too few to tell whether going on helps. "
            "Add the pairs that the model was trained on, or pass [[dev]]."
        )
    if len(stage.dev) < FEWEST_TO_JUDGE and competes:
        config = dataclasses.replace(config, epochs=1)  # No gain could be shown, so save the time.
    stages = [*_pretraining(config.pretrain if pretrain is None else pretrain, unseen), stage]
    config = dataclasses.replace(config, pretrain=stages[0].data.name if len(stages) > 1 else "")

    # The start
    texts = [text for each in stages for text in each.texts()]
    rival = untrained(load_vectors(vectors, texts, max_words)) if vectors else _rival(given)
    if resumed:
        table, members = resumed.vectors, resumed.members
    elif preset in WHEN_PRETRAINED and can_start_from(rival, options):
        config, table, members = from_pretrained(rival, fine_tuning(config, preset, options))
    else:
        plain = default_vectors() if rival.has_weights else rival.vectors
        config, table, members = from_table(prepared(plain, config), config)
    describe_vectors(table, stage.texts(), preset)

    # The epochs
    own_labels = data is not None and not benchmark_name(data) and not benchmark_name(dev)
    with one_blas_thread, Checkpoints(output) as checkpoints:
        for each in stages:
            if len(stages) > 1:
                log.info(f"{'Training' if each is stage else 'Pre-training'} on {each.data.name}.")
            objective, judge, scale = _lesson(each, config, rival.vectors, unseen)
            finisher = Finisher(table, rival, judge, config, scale, own_labels)
            judge_start = resumed is not None and each is stages[0]
            for fit in fit_epochs(members, table, objective, judge, config, threads, judge_start):
                checkpoints.offer(functools.partial(finisher.trained, fit))
            members = fit.members

        if resumed and len(stages) == 1 and fit.epoch == 0:
            log.info("No epoch beat the model that training went on from, so it is unchanged.")
            model = dataclasses.replace(resumed, history=fit.history)
        else:
            model = finisher.winner(fit, competes, threads)
        model = saved(model, output, overwrite)
    return _plotted(model, plot)


def _plotted(model: Model, plot: PathLike | None) -> Model:
    if plot:
        plot_history(model.history, plot)
    return model


def _rival(given: Model | None) -> Model:
    """The built-in model that the given one comes from, or else the mean of its vectors."""
    if given is None:
        return built_in("base")
    if given.has_weights and given.vectors.name in BUILT_IN:
        return built_in(given.vectors.name)
    return untrained(given.vectors)


def _main_stage(
    data: Source,
    dev: Source,
    layout: Layout,
    label_range: tuple[float, float] | None,
    tests: tuple[Pairs, ...],
    config: TrainConfig,
) -> tuple[Stage, tuple[Pairs, ...]]:
    """-> the stage, and the pairs that no stage may train on"""
    if isinstance(data, Objective):
        if dev is None:
            raise UsageError("An objective needs [[dev]]: pairs that choose the best epoch.")
        if not data.size or config.loss != "auto" or config.augment:
            raise UsageError(
                "An objective needs examples, and takes neither [[loss]] nor [[augment]]."
            )
        held = load_pairs(dev, "dev", layout, label_range)
        return Stage(data, held), (held, *tests)
    pairs, held, unseen = training_pairs(data, dev, layout, label_range, tests)
    return Stage(augmented(pairs, config, unseen), held), unseen


def _pretraining(data: Source, unseen: tuple[Pairs, ...]) -> list[Stage]:
    if isinstance(data, str) and data in ("", "none"):
        return []
    pairs, held, _ = training_pairs(data, None, Layout(), None, unseen)
    return [Stage(pairs, held)]


def _lesson(
    stage: Stage, config: TrainConfig, vectors: Vectors, unseen: tuple[Pairs, ...]
) -> tuple[Objective, Dev, tuple[float, float]]:
    """-> what a stage learns, what judges it, and the scale of its labels"""
    if isinstance(stage.data, Objective):
        return stage.data, Dev(stage.dev), stage.dev.range
    pairs = with_unrelated(stage.data, config, vectors, (stage.dev, *unseen))
    return objective_for(pairs), Dev(stage.dev, pairs.b), pairs.range


def _config(
    preset: str | None,
    start: Model | None,
    vectors: Vectors | PathLike | None,
    options: dict[str, Any],
) -> TrainConfig:
    options = {
        name: os.fspath(value) if is_path(value) else value for name, value in options.items()
    }
    if start is None:
        settings = override(preset_settings(preset or "default"), options)
        source = vectors.name if isinstance(vectors, Vectors) else vectors
        if (
            source == "char" and options.get("vector_lr") is None
        ):  # Characters' vectors are random until trained.
            return dataclasses.replace(settings, vector_lr=settings.lr)
        return settings
    before = recalled(start.spec, start.provenance)
    fixed = {name: getattr(before, name) for name in FIXED_BY_A_MODEL}
    for name, value in fixed.items():
        if options.get(name) not in (None, value):
            raise UsageError(f"The model to go on from has {name} {value}, which cannot change.")
    # Settings that were made for a teacher or for categories do not suit labelled pairs.
    keeps_its_settings = preset is None and not ("teacher" in start.provenance or start.categories)
    base = before if keeps_its_settings else preset_settings(preset or "default")
    return override(dataclasses.replace(base, **fixed, pretrain="", wordnet="", augment=0), options)
