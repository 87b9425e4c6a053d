"""The loop over epochs, for the members of an ensemble side by side."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import Diverged, UsageError
from npsim.model import Model, Trained
from npsim.nn.arrays import Floats, Ints, Ragged, Texts, distinct
from npsim.nn.inference import Ensemble, Member, check_alignable
from npsim.nn.network import Network
from npsim.nn.ops import dropout_mask
from npsim.nn.registry import LOSSES, OPTIMIZERS, lookup
from npsim.nn.stepper import Objective, Stepper
from npsim.nn.threads import run_all
from npsim.progress import progress
from npsim.settings import Settings
from npsim.tables.pairs import Pairs
from npsim.text.vectors import Vectors
from npsim.training.dev import Dev, Outcome

AUTO_LOSS = {"graded": "mse", "binary": "logistic", "matching": "log"}
SHUFFLED_BATCHES = 128  # batches gathered at a time
MOST_REPEATS = 8

log = logging.getLogger("npsim")


class Learner:
    """One member in training. Its table holds only the rows that the data uses."""

    def __init__(
        self,
        network: Network,
        table: Floats,
        settings: Settings,
        kind: str,
        threads: int,
        seed: Any,
    ) -> None:
        loss = lookup(LOSSES, AUTO_LOSS[kind] if settings.loss == "auto" else settings.loss)(
            settings
        )
        optimizer = lookup(OPTIMIZERS, settings.optimizer)
        self.stepper = Stepper(
            Objective(network.copy(), loss), table, optimizer, settings.vector_lr > 0, threads
        )
        self.settings, self.rng = settings, np.random.default_rng(seed)
        self.average = [array.copy() for array in self._trainable()]

    def _trainable(self) -> list[Floats]:
        return [self.stepper.weights, self.stepper.table][: 1 + self.stepper.train_table]

    def epoch(
        self,
        texts: Texts,
        labels: Floats,
        number: int,
        watch: Callable[..., Iterator[int]] | None = None,
    ) -> float:
        """One pass over the pairs in a new order. Returns the mean loss."""
        settings, size = self.settings, self.settings.batch_size
        order = np.concatenate(
            [self.rng.permutation(len(labels)) for _ in range(repeats(settings, len(labels)))]
        )
        decay, width = settings.decay ** (number - 1), self.stepper.table.shape[1]
        total, starts = 0.0, range(0, len(order), size)
        for start in watch(starts) if watch else starts:
            at = start % (size * SHUFFLED_BATCHES)
            if at == 0:
                pairs = order[start : start + size * SHUFFLED_BATCHES]
                shuffled, targets = texts.take((2 * pairs[:, None] + [0, 1]).ravel()), labels[pairs]
            mask = dropout_mask(self.rng, width, settings.dropout) if settings.dropout else None
            batch = shuffled.cut(2 * at, 2 * (at + size))
            total += self.stepper.step(
                batch,
                targets[at : at + size],
                mask,
                settings.lr * decay,
                settings.vector_lr * decay,
                settings.clip,
            )
        return total / len(order)

    def snapshot(self) -> Member:
        """A copy of the weights, blended with the last snapshot or else with the start."""
        stepper, share = self.stepper, np.float32(self.settings.averaging)
        pairs = zip(self._trainable(), self.average, strict=True)
        self.average = [new + share * (old - new) for new, old in pairs]
        objective = stepper.objective.copy()
        objective.bind(self.average[0])
        return Member(objective.network, self.average[1] if stepper.train_table else stepper.table)


def repeats(settings: Settings, pairs: int) -> int:
    return min(MOST_REPEATS, max(1, round(settings.epoch_pairs / pairs)))


class Best(NamedTuple):
    epoch: int
    score: float
    ensemble: Ensemble
    outcome: Outcome


class Run:
    """Trains on one data set. `best` holds the best epoch so far at every moment."""

    def __init__(
        self,
        start: list[Trained],
        vectors: Vectors,
        settings: Settings,
        train: Pairs,
        dev: Dev,
        threads: int,
    ) -> None:
        self.start, self.vectors, self.settings, self.dev, self.threads = (
            start,
            vectors,
            settings,
            dev,
            threads,
        )
        ranking = settings.loss != "auto" and lookup(LOSSES, settings.loss).ranking
        if ranking and train.kind != "matching":
            raise UsageError(
                f"The {settings.loss} loss needs matching pairs only, and {train.name} has labels."
            )
        if train.kind == "matching" and not (ranking or settings.loss == "auto"):
            raise UsageError(
                f"{train.name} holds matching pairs only, so it needs a ranking loss such as "
                "--loss log."
            )
        self.labels, self.label_range = train.labels, train.range
        self.rows, texts = tokenize(
            train.texts() + dev.texts, vectors, start[0].network.head.needs_tokens
        )
        self.texts, self.dev_texts = (
            texts.cut(0, 2 * len(train)),
            texts.cut(2 * len(train), len(texts)),
        )
        self.learners = [
            Learner(
                member.network,
                member.table(vectors, self.rows),
                settings,
                train.kind,
                max(1, threads // len(start)),
                (settings.seed, k, 1),
            )
            for k, member in enumerate(start)
        ]
        self.best: Best | None = None
        self.history: list[dict[str, Any]] = []
        self.stopping = False

    def judge(self, epoch: int) -> float:
        """Score the weights as they stand on dev, and keep them if they are the best."""
        ensemble = Ensemble([learner.snapshot() for learner in self.learners])
        outcome = self.dev.run(ensemble, self.dev_texts, self.threads)
        score = self.dev.measure(outcome)
        # Where the dev score is undefined, the latest epoch is the best guess.
        if self.best is None or math.isnan(self.best.score) or score > self.best.score:
            self.best = Best(epoch, score, ensemble, outcome)
        return score

    def epochs(self) -> Iterator[int]:
        """Train until patience runs out, pausing after each epoch."""
        for number in range(1, self.settings.epochs + 1):
            began = time.perf_counter()
            loss = self._epoch(number)
            speed = (
                len(self.labels)
                * repeats(self.settings, len(self.labels))
                / (time.perf_counter() - began)
            )
            score = self.judge(number)
            self.history.append(
                {"epoch": number, "loss": loss, "metric": self.dev.metric, "dev": score}
            )
            log.info(
                f"epoch {number:2}  loss {loss:.4f}  dev {self.dev.metric} {shown(score)}  "
                f"{speed:,.0f} pairs/s"
            )
            yield number
            if self.best and number - self.best.epoch >= self.settings.patience:
                return

    def _epoch(self, number: int) -> float:
        def watch(starts: range) -> Iterator[int]:
            for start in progress(starts, f"epoch {number}"):
                if self.stopping:
                    return
                yield start

        def work(learner: Learner) -> float:
            try:
                with np.errstate(all="ignore"):  # the step itself checks that all is finite
                    return learner.epoch(self.texts, self.labels, number, watch)
            except BaseException:
                self.stopping = True  # so that the other members do not finish their epoch first
                raise

        try:
            return float(np.mean(run_all(work, self.learners, self.threads)))
        except FloatingPointError as error:
            raise Diverged(
                f"Training stopped in epoch {number}: {error}. Try a lower --lr."
            ) from error

    def untrained(self, model: Model) -> Ensemble:
        """A model of one member, renumbered so that it reads `dev_texts`."""
        member = model.members[0]
        return Ensemble([Member(member.network, member.table(model.vectors, self.rows))])

    def members(self) -> list[Trained]:
        """The best epoch's networks, with their vectors back in the full table's numbering."""
        assert self.best is not None
        trained = []
        for start, member in zip(self.start, self.best.ensemble.members, strict=True):
            rows, values = start.rows, start.values
            if self.settings.vector_lr > 0:
                rows, first = np.unique(np.concatenate([self.rows, rows]), return_index=True)
                values = np.concatenate([member.table, values])[first]
            trained.append(Trained(member.network, rows, values))
        return trained


def tokenize(strings: list[str], vectors: Vectors, letters: bool) -> tuple[Ints, Texts]:
    """The table rows that some texts use, and the texts in terms of those rows alone."""
    chunks = range(0, len(strings), 20_000)
    texts = Texts.join([vectors.tokenizer(strings[k : k + 20_000], letters) for k in chunks])
    if letters:
        lengths = texts.tokens.lengths
        check_alignable(lengths[:-1:2], lengths[1::2])
    rows, places = distinct(texts.tokens.values, len(vectors.table))
    return rows.copy(), Texts(Ragged(places, texts.tokens.starts), texts.keys, texts.letters)


def shown(score: float) -> str:
    return "undefined" if math.isnan(score) else f"{score:.4f}"
