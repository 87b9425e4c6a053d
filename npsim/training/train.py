"""`npsim.train`: from pairs to a finished model."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from npsim.data.benchmarks import benchmark_name, load_pairs
from npsim.errors import NpsimError, UsageError
from npsim.files import PathLike, free_name, is_path
from npsim.model import Model, Trained, as_model, untrained
from npsim.nn.registry import Architecture
from npsim.nn.threads import one_blas_thread, thread_count
from npsim.settings import Settings, override, preset_settings
from npsim.tables.layout import Layout, take_layout
from npsim.tables.overwriting import writes
from npsim.text.vectors import Vectors, load_vectors
from npsim.training.dev import FEWEST_TO_JUDGE
from npsim.training.inputs import (
    augmented,
    describe_vectors,
    prepared,
    training_pairs,
    with_unrelated,
)
from npsim.training.session import Session

FIXED_BY_A_MODEL = {field.name for field in dataclasses.fields(Architecture)} - {"margin"} | {
    "ensemble",
    "unit_vectors",
    "principal_axes",
    "retrofit",
}

log = logging.getLogger("npsim")


@writes("output", "plot")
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
    max_words: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Train on a file, a benchmark's name, a data frame or (a, b, label) rows.

    No pair that stands in `dev`, or in any of the test sets in `avoid`, is trained on.
    `options` are the fields of `npsim.settings.Settings`, which override the preset, and those of
    `npsim.tables.layout.Layout`. With `output` the model is saved there (without `overwrite`, under
    the next free name), and a long run saves its best epoch beside it now and then.
    Ctrl-C raises `Interrupted`, which holds the best epoch.
    """
    layout, threads = take_layout(options), thread_count(threads)
    pretrain = options.pop("pretrain", None)
    if plot:
        from npsim.plots import check_plot

        check_plot(plot)
    start = None if from_model is None else as_model(from_model)
    if start and vectors:
        raise UsageError("A model brings its own vectors: give --from or --vectors, not both.")
    resumed = start is not None and start.is_trained
    settings = _settings(preset, start if resumed else None, vectors, options)
    competes = (
        preset in (None, "default", "best") and not resumed and options.get("encoder") is None
    )

    avoid = tuple(load_pairs(pairs, "test", layout) for pairs in avoid)
    train_pairs, dev_pairs, avoid = training_pairs(data, dev, layout, label_range, avoid)
    if resumed and len(dev_pairs) < FEWEST_TO_JUDGE:
        raise NpsimError(
            f"{len(dev_pairs)} dev pairs are too few to tell whether going on helps. "
            "Add the pairs that the model was trained on, or pass --dev."
        )
    if competes and len(dev_pairs) < FEWEST_TO_JUDGE:
        settings = dataclasses.replace(settings, epochs=1)  # the untrained model will be kept
    stages = [(augmented(train_pairs, settings, avoid), dev_pairs)]
    pretrain = settings.pretrain if pretrain is None else pretrain
    if not (isinstance(pretrain, str) and pretrain in ("", "none")):
        stages.insert(0, training_pairs(pretrain, None, Layout(), None, avoid)[:2])
    settings = dataclasses.replace(settings, pretrain=stages[0][0].name if len(stages) > 1 else "")

    texts = [text for stage in stages for pairs in stage for text in pairs.texts()]
    original = start.vectors if start else load_vectors(vectors, texts, max_words)
    describe_vectors(original, train_pairs.texts(), preset)
    table = original if resumed else prepared(original, settings)
    members = (
        start.members
        if start and resumed
        else [Trained.fresh(settings, table, (settings.seed, k)) for k in range(settings.ensemble)]
    )

    own_labels = data is not None and not benchmark_name(data) and not benchmark_name(dev)
    session = Session(table, untrained(original), settings, threads, competes, own_labels, output)
    with one_blas_thread, session.saving_on_interrupt():
        for number, (pairs, held) in enumerate(stages, 1):
            if len(stages) > 1:
                log.info(
                    f"{'Training' if number == len(stages) else 'Pre-training'} on {pairs.name}."
                )
            pairs = with_unrelated(pairs, settings, original, (held, *avoid))
            members = session.fit(members, pairs, held, resumed and number == 1)
        model = session.finish(start if resumed and len(stages) == 1 else None)
        if output:
            path = Path(output) if overwrite else free_name(output)
            model = dataclasses.replace(model, saved_to=path)
            model.save(path)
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
        source = vectors.name if isinstance(vectors, Vectors) else vectors
        if source == "char" and options.get("vector_lr") is None:  # they start as noise
            return dataclasses.replace(settings, vector_lr=settings.lr)
        return settings
    fixed = {name: getattr(start.settings, name) for name in FIXED_BY_A_MODEL}
    for name, value in fixed.items():
        if options.get(name) not in (None, value):
            raise UsageError(f"The model to go on from has {name} {value}, which cannot change.")
    base = preset_settings(preset) if preset else start.settings
    return override(dataclasses.replace(base, **fixed, pretrain="", wordnet="", augment=0), options)
