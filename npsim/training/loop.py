"""The one training loop: epochs of steps on an objective, each judged on dev."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from npsim.errors import Diverged
from npsim.model.model import Trained
from npsim.nn.arrays import Floats, Ints, Ragged, Texts, distinct
from npsim.nn.inference import Ensemble, Member
from npsim.nn.losses import Loss
from npsim.nn.network import Network
from npsim.nn.ops import dropout_mask
from npsim.nn.registry import OPTIMIZERS, lookup
from npsim.nn.stepper import Stepper, Trainable
from npsim.runtime.progress import progress
from npsim.runtime.threads import run_all
from npsim.text.vectors import Vectors
from npsim.training.config import TrainConfig
from npsim.training.dev import Outcome
from npsim.training.objectives import Objective

NO_OUTCOME = Outcome(np.zeros(0), np.zeros(0), np.zeros(0))

log = logging.getLogger("npsim")


class Judge(Protocol):
    """What picks the best epoch, such as `Dev`."""

    texts: list[str]
    metric: str

    def run(self, ensemble: Ensemble, texts: Texts, threads: int) -> Outcome: ...

    def measure(self, outcome: Outcome) -> float: ...


class Fit(NamedTuple):
    """The best epoch so far."""

    members: list[Trained]
    losses: list[Loss]  # A loss may have learned parameters of its own.
    epoch: int
    score: float
    outcome: Outcome
    history: list[dict[str, Any]]  # This has an entry for every epoch, not only up to the best.


def fit_epochs(
    start: list[Trained],
    vectors: Vectors,
    objective: Objective,
    dev: Judge | None,
    config: TrainConfig,
    threads: int,
    judge_start: bool = False,
) -> Iterator[Fit]:
    """Train the members of an ensemble side by side, and give the best epoch after each one.

    With no `dev`, that is the latest.
    """
    needs_letters = start[0].network.head.needs_tokens
    rows, all_texts = renumbered(
        objective.texts + (dev.texts if dev else []), vectors, needs_letters
    )
    texts = all_texts.cut(0, len(objective.texts))
    dev_texts = all_texts.cut(len(objective.texts), len(all_texts))
    share = max(1, threads // len(start))
    learners = [
        Learner(trained.network, trained.table(vectors, rows), objective, config, share, k)
        for k, trained in enumerate(start)
    ]
    history: list[dict[str, Any]] = []

    def judged(epoch: int) -> Fit:
        snapshots, losses = zip(*(learner.snapshot() for learner in learners), strict=True)
        tuned = len(rows) if config.vector_lr else 0  # A frozen table has no rows to store.
        members = [
            before.updated(after.network, rows[:tuned], after.table[:tuned])
            for before, after in zip(start, snapshots, strict=True)
        ]
        outcome = dev.run(Ensemble(list(snapshots)), dev_texts, threads) if dev else NO_OUTCOME
        score = dev.measure(outcome) if dev else math.nan
        return Fit(members, list(losses), epoch, score, outcome, history)

    def scored(fit: Fit) -> str:
        return f"dev {dev.metric} {shown(fit.score)}" if dev else ""

    best = None
    if judge_start:
        best = judged(0)
        log.info(f"Going on from a model with {scored(best)}.")
        yield best
    if not (learners[0].stepper.weights.size or config.vector_lr):
        log.info("This encoder and head have no weights to train.")
        yield judged(0)
        return

    for epoch in range(1, config.epochs + 1):
        began = time.perf_counter()
        loss = _train_side_by_side(learners, texts, epoch, threads)
        speed = objective.size * config.repeats(objective.size) / (time.perf_counter() - began)
        latest = judged(epoch)
        on_dev = {"metric": dev.metric, "dev": latest.score} if dev else {}
        history.append({"epoch": epoch, "loss": loss, **on_dev})
        facts = f"loss {loss:.4f}", scored(latest), f"{speed:,.0f} {objective.unit}/s"
        log.info(f"epoch {epoch:2}  {'  '.join(filter(None, facts))}")
        # The latest epoch is the best guess where the dev score is undefined. It also is in an
        # annealed run, whose earlier epochs have not settled, unless it must beat its start.
        keeps_the_last = config.anneal and not judge_start
        if best is None or keeps_the_last or math.isnan(best.score) or latest.score > best.score:
            best = latest
        yield best
        if epoch - best.epoch >= config.patience:
            return


class Learner:
    """One member in training. Its table holds only the rows that the data uses."""

    def __init__(
        self,
        network: Network,
        table: Floats,
        objective: Objective,
        config: TrainConfig,
        threads: int,
        number: int = 0,
    ) -> None:
        self.objective = objective
        self.config = config
        self.rng = np.random.default_rng((config.seed, number, 1))
        trainable = Trainable(network.copy(), objective.loss(config))
        optimizer = lookup(OPTIMIZERS, config.optimizer)
        self.stepper = Stepper(trainable, table, optimizer, config.vector_lr > 0, threads)
        self.averaged_weights = self.stepper.weights.copy()
        self.averaged_table = table.copy() if config.vector_lr else table

    def train_epoch(self, texts: Texts, epoch: int, stop: threading.Event | None = None) -> float:
        """Pass over the examples in a new order, and return the mean loss."""
        config, count = self.config, self.objective.size
        order = np.concatenate([self.rng.permutation(count) for _ in range(config.repeats(count))])
        width = self.stepper.table.shape[1]
        total = 0.0
        for first in progress(range(0, len(order), config.batch_size), f"epoch {epoch}"):
            if stop and stop.is_set():
                break
            examples = self.objective.batch(texts, order[first : first + config.batch_size])
            mask = dropout_mask(self.rng, width, config.dropout) if config.dropout else None
            pace = config.pace(epoch, first / len(order))
            lr, table_lr = config.lr * pace, config.vector_lr * pace
            total += self.stepper.step(examples, mask, lr, table_lr, config.clip)
        return total / len(order)

    def snapshot(self) -> tuple[Member, Loss]:
        trainable, table = self.averaged()
        return Member(trainable.network, table), trainable.loss

    def averaged(self) -> tuple[Trainable, Floats]:
        """A copy of the weights, blended with the last copy or else with the start."""
        self.averaged_weights = self._blended(self.stepper.weights, self.averaged_weights)
        if self.config.vector_lr:
            self.averaged_table = self._blended(self.stepper.table, self.averaged_table)
        trainable = self.stepper.trainable.copy()
        trainable.bind(self.averaged_weights)
        return trainable, self.averaged_table

    def _blended(self, new: Floats, old: Floats) -> Floats:
        return new + np.float32(self.config.averaging) * (old - new)


def _train_side_by_side(learners: list[Learner], texts: Texts, epoch: int, threads: int) -> float:
    stop = threading.Event()

    def train(learner: Learner) -> float:
        try:
            with np.errstate(all="ignore"):  # The step itself checks that all is finite.
                return learner.train_epoch(texts, epoch, stop)
        except BaseException:
            stop.set()  # The other members need not finish their epoch first.
            raise

    try:
        return float(np.mean(run_all(train, learners, threads)))
    except FloatingPointError as error:
        raise Diverged(
            f"Training stopped in epoch {epoch}: {error}. Try a lower [[lr]]."
        ) from error


def renumbered(strings: list[str], vectors: Vectors, letters: bool) -> tuple[Ints, Texts]:
    """The table rows that some texts use, and the texts in terms of those rows alone."""
    texts = vectors.tokenizer.in_chunks(strings, letters)
    rows, places = distinct(texts.tokens.values, len(vectors.table))
    return rows.copy(), Texts(Ragged(places, texts.tokens.starts), texts.keys, texts.letters)


def shown(score: float) -> str:
    return "undefined" if math.isnan(score) else f"{score:.4f}"
