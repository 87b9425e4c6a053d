"""`npsim.distill`: from unlabelled texts and a teacher to a finished model."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any, cast

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.model.builtin import built_in
from npsim.model.model import Model
from npsim.nn.arrays import Floats
from npsim.runtime.files import PathLike, Source, is_path
from npsim.runtime.threads import one_blas_thread, thread_count
from npsim.tables.layout import take_layout
from npsim.tables.overwriting import writes
from npsim.tables.texts import TextSource
from npsim.text.vectors import default_vectors
from npsim.training import teachers
from npsim.training.checkpoints import Checkpoints, saved
from npsim.training.config import DISTILL, DISTILL_SETTINGS, MOST_TEXTS, override, usual_epochs
from npsim.training.finishing import carried_over
from npsim.training.imitation import JUDGED_NEIGHBOURS, HeldOut, Imitation
from npsim.training.loop import Fit, fit_epochs
from npsim.training.objectives import LONGEST
from npsim.training.starts import can_start_from, from_pretrained, from_table
from npsim.training.teachers import Teacher

FEWEST_TEXTS = 100
MOST_HELD_OUT, JUDGED_TEXTS = 500, 5000
EXAMPLES, MOST_EPOCHS = 128_000, 30

log = logging.getLogger("npsim")


@writes("output")
def distill(
    texts: Source,
    *,
    teacher: Teacher | Floats | None = None,
    output: PathLike | None = None,
    overwrite: bool = True,
    max_texts: int = MOST_TEXTS,
    scheduler: str | None = None,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Learn a teacher's similarities on a file of texts, a data frame or a list.

    `teacher` is the name or folder of a sentence-transformers model, or a function from texts to
    vectors. It may also be vectors that you have, as an array or a .npy file with a row per text.
    `options` are those of the reader, and the settings in `DISTILL_SETTINGS`.
    """
    layout, threads = take_layout(options), thread_count(threads)
    if unknown := options.keys() - set(DISTILL_SETTINGS):
        raise UsageError(f"Unknown setting: {', '.join(sorted(unknown))}.")
    if max_texts < FEWEST_TEXTS:
        raise UsageError(f"[[max_texts]] must be at least {FEWEST_TEXTS}, not {max_texts}.")
    config = override(DISTILL, options)
    teacher = teachers.DEFAULT_TEACHER if teacher is None else teacher
    cache = Path(f"{output}.teacher") if output else None

    # The texts, and what the teacher makes of them
    every_text = list(TextSource(texts, layout).texts())
    rows = _sample(every_text, max_texts)
    vectors, name = _ask_teacher(teacher, every_text, rows, cache, scheduler)
    has_vector = vectors.any(axis=1)  # People write zeros where a call to a service has failed.
    if has_vector.sum() < FEWEST_TEXTS:
        raise NpsimError(f"Only {has_vector.sum()} texts have a vector that is not all zeros.")
    if not has_vector.all():
        log.info(f"Leaving out {(~has_vector).sum():,} texts whose vector is all zeros.")
        vectors = vectors[has_vector]
    chosen = [every_text[row][:LONGEST] for row in np.array(rows)[has_vector]]
    held = min(len(chosen) // 10, MOST_HELD_OUT)
    judged = slice(held, held + JUDGED_TEXTS)
    judge = HeldOut(chosen[:held], chosen[judged], vectors[: judged.stop])
    log.info(f"Learning {name} on {len(chosen) - held:,} texts, with {held:,} more held out.")

    # The start
    base = built_in("base")
    before = judge.measure(judge.run(base.ensemble, base.tokenize(judge.texts), threads))
    if before < 2 * judge.chance:
        raise NpsimError(
            "The teacher's nearest texts seem to have nothing in common. Check that its vectors "
            "are in the order of the texts, and hold no other columns."
        )
    if options.get("epochs") is None:
        config = dataclasses.replace(config, epochs=usual_epochs(chosen, EXAMPLES, MOST_EPOCHS))
    if can_start_from(base, options):
        config, table, members = from_pretrained(base, config)
    else:
        config, table, members = from_table(default_vectors(), config)

    def finished(fit: Fit) -> Model:
        provenance: dict[str, Any] = {
            "teacher": name,
            "agreement": {"before": before, "after": fit.score},
        }
        provenance |= config.provenance()
        model = Model(config.spec(), table, fit.members, provenance=provenance)
        thresholds = carried_over(base, model, chosen)
        return dataclasses.replace(model, thresholds=thresholds, history=fit.history)

    # The epochs
    with one_blas_thread, Checkpoints(output) as checkpoints:
        start = base.encode(chosen[held:], threads)
        objective = Imitation(chosen[held:], vectors[held:], start, config.seed, threads)
        for fit in fit_epochs(members, table, objective, judge, config, threads):
            checkpoints.offer(functools.partial(finished, fit))

        log.info(
            f"Of a held-out text's {JUDGED_NEIGHBOURS} nearest texts under the teacher, npsim "
            f"found {before:.1%} before and finds {fit.score:.1%} now."
        )
        if fit.score <= before:
            checkpoints.discard_partial()
            raise NpsimError("`base` is as near to this teacher, so none was saved.")
        model = finished(fit)
        log.info(f"Thresholds: {model.thresholds.describe()}.")
        model = saved(model, output, overwrite)
    if cache:
        teachers.discard(cache)
    return model


def _sample(texts: list[str], most: int) -> list[int]:
    """Rows with distinct texts that are not blank, in a random order that is always the same."""
    first_rows = {text: row for row, text in reversed(list(enumerate(texts))) if text.strip()}
    rows = sorted(first_rows.values())
    if len(rows) < FEWEST_TEXTS:
        raise NpsimError(f"There are {len(rows)} distinct texts, and distill needs {FEWEST_TEXTS}.")
    if len(rows) > most:
        log.info(f"Taking {most:,} of {len(rows):,} distinct texts; --max-texts changes that.")
    return np.random.default_rng(0).permutation(rows)[:most].tolist()


def _ask_teacher(
    teacher: Teacher | Floats,
    texts: list[str],
    rows: list[int],
    cache: Path | None,
    scheduler: str | None,
) -> tuple[Floats, str]:
    """-> a vector for each of `rows`, and the teacher's name"""
    if is_path(teacher) and Path(teacher).suffix.lower() == ".npy":
        name, given = Path(teacher).name, _read_array(teacher)
    elif is_path(teacher) or callable(teacher):
        chosen = [texts[row] for row in rows]
        vectors = teachers.read_by_teacher(chosen, teacher, cache, scheduler)
        return vectors, teachers.teacher_name(teacher)
    else:
        name, given = "the given array", cast(Floats, teacher)
    return teachers.unit_rows(teachers.checked_vectors(given, len(texts), name)[rows]), name


def _read_array(path: PathLike) -> Floats:
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "it is not a NumPy array of numbers"
        raise NpsimError(f"Cannot read {path}: {reason}.") from error
