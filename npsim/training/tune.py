"""`npsim.tune`: random search on dev."""

import itertools
import logging
import math
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import Diverged, NpsimError, UsageError, as_option
from npsim.model.builtin import as_model, built_in
from npsim.model.model import Model
from npsim.nn.registry import ENCODERS, HEADS
from npsim.runtime.files import PathLike, is_path
from npsim.runtime.progress import progress, quiet
from npsim.runtime.threads import thread_count
from npsim.runtime.workers import workers
from npsim.tables.layout import take_layout
from npsim.tables.overwriting import writes
from npsim.text.vectors import load_vectors
from npsim.training.config import (
    PATH_SETTINGS,
    WHEN_PRETRAINED,
    TrainConfig,
    override,
    preset_settings,
)
from npsim.training.dev import FEWEST_TO_JUDGE
from npsim.training.inputs import augmented, training_pairs
from npsim.training.loop import shown
from npsim.training.objectives import Objective
from npsim.training.starts import changed_setting, fine_tuning
from npsim.training.train import FIXED_BY_A_MODEL, train

log = logging.getLogger("npsim")


class Tuned(NamedTuple):
    model: Model
    settings: dict[str, Any]  # keywords with which `train` gives this model
    command: str
    trials: list[dict[str, Any]]  # each one's settings and dev score, the best first


@writes("output")
def tune(
    data: Any,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    output: PathLike | None = None,
    overwrite: bool = True,
    scheduler: str | None = None,
    threads: int | None = None,
    **fixed: Any,
) -> Tuned:
    """Try the preset, then random settings around it. `fixed` are keywords of `train`."""
    if (trials is not None and trials < 1) or (seconds is not None and not seconds > 0):
        raise UsageError("trials and seconds must be above 0.")
    fixed = {
        name: value
        for name, value in fixed.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    }
    if isinstance(data, Objective):
        raise UsageError("tune needs pairs of texts, and takes no objective.")
    if isinstance(data, Iterator):
        data = list(data)
    if isinstance(data, str) and data == "-":
        raise UsageError("tune reads its data twice, so it needs a file, not standard input.")
    options = dict(fixed)
    layout, seed = take_layout(options), fixed.get("seed", 0)
    base = override(
        preset_settings(fixed.get("preset", "default")),
        {
            name: value
            for name, value in fixed.items()
            if hasattr(TrainConfig, name) and name not in PATH_SETTINGS
        },
    )
    pairs, dev, avoid = training_pairs(
        data, options.pop("dev", None), layout, options.pop("label_range", None)
    )
    if len(dev) < FEWEST_TO_JUDGE:
        raise NpsimError(f"{len(dev)} dev pairs are too few to compare settings on.")
    if "vectors" in options:
        options["vectors"] = load_vectors(
            options["vectors"], pairs.texts() + dev.texts(), options.get("max_words")
        )

    if "from_model" in options:
        options["from_model"] = as_model(options["from_model"])
    wordnet = os.fspath(options.pop("wordnet", ""))
    pairs = augmented(pairs, override(base, {"wordnet": wordnet}), avoid)
    shared = _Shared.of(options | {"data": pairs, "dev": dev, "avoid": avoid[1:], "augment": 0})

    held = set(fixed) | (FIXED_BY_A_MODEL if "from_model" in fixed else set())
    preset = fixed.get("preset", "default")
    has_own_start = "vectors" in fixed or "from_model" in fixed or preset not in WHEN_PRETRAINED
    if not (has_own_start or changed_setting(built_in("base"), fixed)):
        base = fine_tuning(base, preset, fixed)
        held.add("hidden")  # Another width would lose all that `base` knows.
    count = trials or (None if seconds else 20)
    proposals, again = itertools.tee(itertools.islice(_proposals(base, held, seed), count))
    results, deadline = [], time.monotonic() + (seconds or math.inf)
    with workers(thread_count(threads), scheduler, processes=True) as pool:
        scores = pool.map(_trial, proposals, shared)
        for score, settings in zip(progress(scores, "Tuning", count), again, strict=False):
            results.append({"dev": score, "settings": settings})
            log.info(
                f"trial {len(results):2}  dev {shown(score)}  {_flags(settings) or 'the preset'}"
            )
            if time.monotonic() > deadline:
                break
        scores.close()  # type: ignore[attr-defined]
    results.sort(key=lambda trial: math.inf if math.isnan(trial["dev"]) else -trial["dev"])

    best = fixed | results[0]["settings"] | {"threads": 1}
    model = train(data, output=output, overwrite=overwrite, **best)
    command = f"npsim train {shlex.quote(str(data)) if is_path(data) else 'DATA'} {_flags(best)}"
    return Tuned(model, best, command, results)


def _proposals(base: TrainConfig, fixed: set[str], seed: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(seed)

    def around(value: float) -> float:
        return float(f"{value * 3 ** rng.uniform(-1, 1):.2g}")

    yield {}
    while True:
        proposal = {
            "lr": around(base.lr),
            "vector_lr": around(base.vector_lr),
            "dropout": round(rng.uniform(0, 0.5) ** 2 * 2, 2),
            "decay": round(rng.uniform(0.75, 1), 2),
            "batch_size": int(base.batch_size * 2.0 ** rng.integers(-1, 3)),
            "hidden": int(base.hidden * 2.0 ** rng.integers(-1, 2)),
        }
        yield {
            name: value
            for name, value in proposal.items()
            if name not in fixed and value != getattr(base, name)
        }


class _Shared(NamedTuple):
    """All that a trial needs, since a worker has neither our files nor our registered pieces."""

    options: dict[str, Any]
    files: dict[str, bytes]  # These are the contents of the files that options name.
    encoders: dict[str, Any]
    heads: dict[str, Any]

    @classmethod
    def of(cls, options: dict[str, Any]) -> _Shared:
        paths = {name: options.get(name, "") for name in ("retrofit", "pretrain")}
        files = {
            name: Path(path).read_bytes()
            for name, path in paths.items()
            if is_path(path) and os.path.isfile(path)
        }
        return cls(options, files, dict(ENCODERS), dict(HEADS))


def _trial(settings: dict[str, Any], shared: _Shared) -> float:
    ENCODERS.update(shared.encoders)
    HEADS.update(shared.heads)
    try:
        with quiet(), tempfile.TemporaryDirectory() as folder:
            options = dict(shared.options)
            for name, content in shared.files.items():
                options[name] = Path(folder, f"{name}-{Path(options[name]).name}")
                options[name].write_bytes(content)
            history = train(**options, **settings, threads=1).history
    except Diverged:
        return math.nan
    return max((row["dev"] for row in history if not math.isnan(row["dev"])), default=math.nan)


def _flags(settings: dict[str, Any]) -> str:
    words: list[Any] = []
    for name, value in settings.items():
        flag = as_option(name)
        if isinstance(value, bool):
            words.append(as_option(name, str(value)))
        elif name == "label_range":
            words += [flag, *value]
        elif is_path(value) or isinstance(value, int | float):
            words += [flag, value]
        elif name == "text_column":
            words += [word for column in value for word in (flag, column)]
        else:
            words += [flag, name.upper()]  # rows in memory have no name
    return shlex.join(map(str, words))
