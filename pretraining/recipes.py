"""How each built-in model is made. docs/models.md says why."""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import safetensors.numpy

from benchmarks import corpora
from npsim.model.builtin import built_in
from npsim.model.file import save_model
from npsim.model.model import Model, Trained
from npsim.runtime.files import write_bytes
from npsim.runtime.threads import one_blas_thread
from npsim.text.vectors import Vectors, default_vectors
from npsim.training.config import DISTILL, TrainConfig
from npsim.training.dev import Dev
from npsim.training.finishing import Finisher
from npsim.training.inputs import prepared
from npsim.training.loop import fit_epochs
from npsim.training.objectives import Objective
from pretraining.corpus import english_corpus, translations
from pretraining.dev import described
from pretraining.meanings import (
    emoji,
    english_meanings,
    other_languages,
    with_means,
    with_translations,
)
from pretraining.objective import CompanionPairs, CorrectedImitation
from pretraining.teacher import MINILM
from pretraining.vocabulary import grown

BASE = dataclasses.replace(
    DISTILL,
    head="contrast",
    hidden=32,
    epochs=2,
    batch_size=48,
    lr=0.003,
    vector_lr=0.003,
    principal_axes=True,
)
MULTILINGUAL = dataclasses.replace(BASE, hidden=64, epochs=1, vector_lr=0.01)
ALIGN = dataclasses.replace(BASE, head="align", epochs=1, batch_size=16, lr=0.002, vector_lr=0)
BASE_ROWS, MULTILINGUAL_ROWS = 36_000, 44_000
ALIGNED_TEXTS = 160_000

log = logging.getLogger("npsim")


class Job(NamedTuple):
    config: TrainConfig
    output: Path  # Each epoch's model is saved here.
    cache: Path
    threads: int


def base(job: Job) -> None:
    _general_model("base", BASE_ROWS, _english_lessons(job), job)


def multilingual(job: Job) -> None:
    corpus = english_corpus()
    english = with_means(english_meanings(corpus.texts, job.cache), emoji())
    meanings = with_translations(english, translations(), job.cache)
    del english  # It takes several gigabytes.
    objective = CorrectedImitation(corpus, meanings, job.config.seed, job.threads)
    _general_model("multilingual", MULTILINGUAL_ROWS, objective, job)


def align(job: Job) -> None:
    """Only a network is saved, as it reads `base`'s table."""
    start = built_in("base")
    objective = CompanionPairs(_english_lessons(job), ALIGNED_TEXTS)
    member = start.members[0].with_head(job.config, start.vectors, job.config.seed)
    for model in _epochs(member, start.vectors, objective, job):
        write_bytes(job.output, safetensors.numpy.save(model.members[0].network.named_values()))


RECIPES = {
    "base": (base, BASE),
    "align": (align, ALIGN),
    "multilingual": (multilingual, MULTILINGUAL),
}


def _english_lessons(job: Job) -> CorrectedImitation:
    corpus = english_corpus()
    unreadable = other_languages(translations()) + emoji()
    meanings = with_means(english_meanings(corpus.texts, job.cache), unreadable)
    return CorrectedImitation(corpus, meanings, job.config.seed, job.threads)


def _general_model(name: str, rows: int, objective: Objective, job: Job) -> None:
    vectors = prepared(grown(default_vectors(), objective.texts, rows, name), job.config)
    fresh = Trained.fresh(job.config, vectors, job.config.seed)
    for model in _epochs(fresh, vectors, objective, job):
        # The tuned rows go into the table, so that the file holds each row once.
        (member,) = model.members
        table = member.table(vectors).astype(vectors.table.dtype)
        model = dataclasses.replace(
            model,
            vectors=vectors._replace(table=table),
            members=[fresh._replace(network=member.network)],
            thresholds=model.thresholds._replace(source="7,000 Quora question pairs", related=0.0),
            provenance={"teacher": MINILM, **model.provenance},
        )
        save_model(model, job.output)


def _epochs(start: Trained, vectors: Vectors, objective: Objective, job: Job) -> Iterator[Model]:
    """An annealed run keeps its last epoch, so the dev pairs set only the thresholds."""
    dev = Dev(corpora.quora()[0])  # Nothing here trains on these, and 1,000 would be too few.
    finisher = Finisher(vectors, built_in("mean"), dev, job.config, None, own_labels=False)
    with one_blas_thread:
        for fit in fit_epochs([start], vectors, objective, dev, job.config, job.threads):
            model = finisher.trained(fit)
            log.info(described(model))
            yield model
