"""Put npsim's encoders, heads, losses and whole training steps in front of the checker.

Every weight is drawn at random first: at its initial zeros, the default encoder gives its LSTM
no gradient at all.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from npsim.inspection.finite import Array, Report, check_gradients, differences
from npsim.inspection.plots import plot_step_sizes
from npsim.nn.arrays import Batch, Encoded, Ragged, Texts
from npsim.nn.layer import Layer
from npsim.nn.network import Network
from npsim.nn.ops import dropout_mask, gather_backward
from npsim.nn.optimizers import Adam
from npsim.nn.registry import ENCODERS, HEADS, LOSSES, lookup
from npsim.nn.stepper import Examples, Stepper, Trainable
from npsim.reports.figures import check_plot
from npsim.runtime.files import PathLike
from npsim.tables.overwriting import writes
from npsim.tables.pairs import Pairs
from npsim.training.config import TrainConfig, override, preset_settings
from npsim.training.objectives import Objective, objective_for

WIDTH, WORDS = 4, 6
# Pairs of texts of mixed lengths, with repeated tokens and a shared beginning.
TEXTS = ((0, 1, 2, 1), (0, 1, 3), (4,), (2, 5, 5, 0, 3), (3, 4), (5, 1, 2))

Tokens = Sequence[Sequence[int]]


def make_texts(tokens: Tokens) -> Texts:
    runs = Ragged(np.concatenate(tokens).astype(np.int64), np.cumsum([0, *map(len, tokens)]))
    return Texts(runs, np.array([hash(tuple(text)) for text in tokens]), runs)


def make_examples(tokens: Tokens, ranking: bool, rng: np.random.Generator) -> Examples:
    """A batch from the very objective that trains. Each two texts in turn are a pair."""
    count = len(tokens) // 2
    kind = "matching" if ranking else "graded"
    pairs = Pairs("the check", [""] * count, [""] * count, rng.random(count), (0, 1), kind)
    return objective_for(pairs).batch(make_texts(tokens), np.arange(count))


def check_layer(
    layer: Layer,
    inputs: dict[str, Array],
    forward: Callable[[dict[str, Array]], tuple[Any, Any]],
    backward: Callable[[Any, Any], dict[str, Array]],
    rng: np.random.Generator,
) -> Report:
    """`forward(arrays)` gives (y, saved), and `backward(dy, saved)` the gradients of `inputs`."""
    parameters = layer.parameters()

    def run(arrays: dict[str, Array]) -> tuple[Any, Any]:
        for name, parameter in parameters.items():
            parameter.value = arrays[name]
        return forward(arrays)

    def gradients(arrays: dict[str, Array], dy: Array) -> dict[str, Array]:
        for name, parameter in parameters.items():  # from 1, to show that backward adds
            parameter.use(arrays[name], np.ones_like(arrays[name]))
        return backward(dy, run(arrays)[1]) | {name: p.grad - 1 for name, p in parameters.items()}

    weights = {name: rng.normal(0, 0.5, p.value.shape) for name, p in parameters.items()}
    return check_gradients(lambda arrays: run(arrays)[0], gradients, weights | inputs)


def check_encoder(settings: TrainConfig, tokens: Tokens = TEXTS, D: int = WIDTH) -> Report:
    rng, texts = np.random.default_rng(settings.seed), make_texts(tokens).tokens
    encoder, B = lookup(ENCODERS, settings.encoder)(D, settings, rng), len(texts)

    def forward(arrays: dict[str, Array]) -> tuple[Array, Any]:
        y, saved = encoder.forward(Batch(arrays["x"], texts.values, texts.starts))
        return np.vstack([part for part in y if part is not None]), saved

    def backward(dy: Array, saved: Any) -> dict[str, Array]:
        return {"x": encoder.backward(Encoded(dy[:B], dy[B:] if len(dy) > B else None), saved)}

    return check_layer(encoder, {"x": rng.normal(size=(WORDS, D))}, forward, backward, rng)


def check_head(settings: TrainConfig, tokens: Tokens = TEXTS, D: int = WIDTH) -> Report:
    rng, texts = np.random.default_rng(settings.seed), make_texts(tokens)
    head = lookup(HEADS, settings.head)(D, settings, rng)
    pairs = [(a, b) for a in range(len(texts)) for b in range(a)]
    left, right = np.array(pairs[:8]).T  # Some texts stand in several pairs.
    inputs = {"sentences": rng.normal(0, 0.5, (len(texts), D))}
    if head.needs_tokens:
        inputs["tokens"] = rng.normal(size=(len(texts.tokens.values), D))

    def forward(arrays: dict[str, Array]) -> Any:
        return head.forward(Encoded(*(arrays[name] for name in inputs)), texts, left, right)

    def backward(draw: Array, saved: Any) -> dict[str, Array]:
        return dict(zip(inputs, head.backward(draw, saved), strict=False))

    return check_layer(head, inputs, forward, backward, rng)


def check_loss(settings: TrainConfig, tokens: Tokens = TEXTS) -> Report:
    rng = np.random.default_rng(settings.seed)
    loss = settings.make_loss("mse")
    examples = make_examples(tokens, loss.ranking, rng)
    raw = rng.uniform(0.4, 0.6, len(examples.left))
    return check_layer(
        loss,
        {"raw": raw},
        lambda arrays: loss.forward(arrays["raw"], examples.targets),
        lambda dloss, saved: {"raw": loss.backward(saved)},
        rng,
    )


class Step:
    """The very `Stepper` that trains, at random weights, on one batch with one dropout mask."""

    def __init__(
        self,
        settings: TrainConfig,
        tokens: Tokens = TEXTS,
        D: int = WIDTH,
        dtype: DTypeLike = np.float64,
        threads: int = 1,
        objective: Objective | None = None,
    ) -> None:
        rng = np.random.default_rng(settings.seed)
        loss = settings.make_loss("mse")
        if objective:
            loss = objective.loss(settings)
            tokens = [
                rng.integers(WORDS, size=rng.integers(2, 6)).tolist() for _ in objective.texts
            ]
        trainable = Trainable(Network(D, settings, rng), loss)
        table = rng.normal(size=(max(map(max, tokens)) + 1, D)).astype(dtype)
        self.stepper = Stepper(trainable, table, Adam, train_table=True, threads=threads)
        weights = self.stepper.weights
        weights[:] = rng.normal(0, min(0.5, 1 / settings.hidden), len(weights))
        if objective:
            chosen = rng.permutation(objective.size)[:4]
            self.examples = objective.batch(make_texts(tokens), chosen)
        else:
            self.examples = make_examples(tokens, loss.ranking, rng)
        # Two columns are never dropped. Otherwise a tiny vector could vanish, and its slope too.
        self.mask = dropout_mask(rng, D, settings.dropout)
        self.mask[:2] = 1 / (1 - settings.dropout)
        self.parameters = {
            name.removeprefix("network."): p for name, p in trainable.parameters().items()
        }
        self.arrays = {name: p.value for name, p in self.parameters.items()} | {"table": table}

    def loss(self) -> float:
        return self.stepper.gradient(self.examples, self.mask).loss

    def gradients(self) -> dict[str, Array]:
        found = self.stepper.gradient(self.examples, self.mask)
        dtable = gather_backward(found.table, found.rows, len(self.stepper.table))
        return {name: p.grad.copy() for name, p in self.parameters.items()} | {"table": dtable}

    def check(self) -> Report:
        def loss(arrays: dict[str, Array]) -> float:
            for name, array in arrays.items():
                self.arrays[name][...] = array
            return self.loss()

        gradients = self.gradients()
        return check_gradients(loss, lambda arrays, dloss: gradients, self.arrays)


@writes("plot")
def gradcheck(
    preset: str | None = None,
    plot: PathLike | None = None,
    objective: Objective | None = None,
    **options: Any,
) -> dict[str, Report]:
    """Check the pieces that `options` or a preset name, and their whole training step.

    With neither, check every piece that npsim has, and the steps of `paper` and `default`.
    With an `objective`, the step learns from a few of its examples, spelt in random tokens.
    """
    if plot:
        check_plot(plot)
        plot_step_sizes(step_size_errors(), plot)

    def tiny(name: str, **more: Any) -> TrainConfig:
        return override(
            override(preset_settings(name), {"hidden": 3, "dropout": 0.25, **more}), options
        )

    if (
        preset
        or objective
        or any(value is not None for name, value in options.items() if name != "seed")
    ):
        chosen = tiny(preset or "default")
        return {
            f"encoder {chosen.encoder}": check_encoder(chosen),
            f"head {chosen.head}": check_head(chosen),
            "training step": Step(chosen, objective=objective).check(),
        }
    reports = {
        f"encoder {name}": check_encoder(tiny("default", encoder=name, bidirectional=False))
        for name in ENCODERS
    }
    reports |= {f"head {name}": check_head(tiny("default", head=name)) for name in HEADS}
    reports |= {f"loss {name}": check_loss(tiny("default", loss=name)) for name in LOSSES}
    return reports | {f"{name} step": Step(tiny(name)).check() for name in ("paper", "default")}


def step_size_errors() -> dict[str, list[tuple[float, float]]]:
    """For each precision, how far differences are from the LSTM's dU at each step size."""
    settings = override(preset_settings("paper"), {"hidden": 3})
    curves: dict[str, list[tuple[float, float]]] = {}
    for dtype in ("float32", "float64"):
        step = Step(settings, dtype=dtype)
        name = next(name for name in step.arrays if name.endswith(".U"))
        exact = step.gradients()[name]
        curves[dtype] = []
        for size in np.logspace(-12, 0, 37).tolist():
            errors = abs(differences(step.loss, step.arrays[name], size) - exact)
            curves[dtype].append((size, float(errors.max() / abs(exact).max())))
    return curves
