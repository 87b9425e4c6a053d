"""Pre-train a general model: NPSIM_DATA=FOLDER python -m pretraining OUTPUT

It needs the `bench` extra. The teacher's vectors are kept in `--cache`. The best epoch so far is
saved beside OUTPUT, and `--from` goes on from such a file.
"""

import dataclasses
import functools
import logging
from pathlib import Path

import click
import numpy as np

from npsim.cli import options
from npsim.model.builtin import untrained
from npsim.model.file import load_model
from npsim.model.model import Model, Trained
from npsim.runtime.threads import one_blas_thread, thread_count
from npsim.text.vectors import default_vectors
from npsim.training.checkpoints import Checkpoints, saved
from npsim.training.config import DISTILL, DISTILL_SETTINGS, override
from npsim.training.imitation import HeldOut
from npsim.training.loop import Fit, fit_epochs
from npsim.training.teachers import read_by_teacher
from pretraining.corpus import read_corpus
from pretraining.dev import described
from pretraining.objective import CorrectedImitation
from pretraining.teacher import MINILM, minilm

RECIPE = dataclasses.replace(DISTILL, epochs=4, lr=0.004, vector_lr=0.003)


@click.command()
@click.argument("output", type=Path)
@click.option(
    "--cache", type=Path, default=Path("teacher"), help="A folder for the teacher's vectors."
)
@click.option("--from", "from_model", type=Path, help="Go on from this checkpoint.")
@options.together(options.threads, *map(options.setting, DISTILL_SETTINGS))
def main(
    output: Path, cache: Path, from_model: Path | None, threads: int | None, **settings: object
) -> None:
    logging.basicConfig(level="WARNING", format="%(message)s")
    log = logging.getLogger("npsim")
    log.setLevel("INFO")
    config, threads = override(RECIPE, settings), thread_count(threads)
    corpus, mean = read_corpus(), untrained(default_vectors())
    teacher = read_by_teacher(corpus.texts, minilm, cache, chunk=2000)
    # These texts are trained on too. The benchmarks' dev scores below are the honest measure.
    watched = np.random.default_rng(0).permutation(len(teacher))[:5500]
    texts = [corpus.texts[row] for row in watched]
    judge = HeldOut(texts[:500], texts[500:], teacher[watched])
    members = [Trained.fresh(config, mean.vectors, (config.seed, 0))]
    if from_model:
        members = load_model(from_model).members

    def finished(fit: Fit) -> Model:
        provenance = {"teacher": MINILM, **config.provenance()}
        return Model(config.spec(), mean.vectors, fit.members, provenance=provenance)

    with one_blas_thread, Checkpoints(output) as checkpoints:
        start = mean.encode(corpus.texts, threads)
        objective = CorrectedImitation(corpus, teacher, start, config.seed, threads)
        for fit in fit_epochs(members, mean.vectors, objective, judge, config, threads):
            checkpoints.offer(functools.partial(finished, fit))
            log.info(described(finished(fit)))
        saved(finished(fit), output, overwrite=True)


if __name__ == "__main__":
    main()
