"""scikit-learn estimators. For the two that train, X holds a pair of texts in each row."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from npsim.api.model import Model
from npsim.api.training import train
from npsim.errors import UsageError
from npsim.model.builtin import as_model
from npsim.tables.labels import parse_label


class _PairEstimator(BaseEstimator):
    """None leaves a setting to the preset. `options` holds any other keywords of `npsim.train`."""

    def __init__(
        self,
        preset: str = "default",
        encoder: str | None = None,
        head: str | None = None,
        hidden: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        vector_lr: float | None = None,
        dropout: float | None = None,
        seed: int = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.preset, self.encoder, self.head, self.hidden = preset, encoder, head, hidden
        self.epochs, self.batch_size, self.lr, self.vector_lr = epochs, batch_size, lr, vector_lr
        self.dropout, self.seed, self.options = dropout, seed, options

    def _fit(self, X: Any, labels: Any) -> Self:
        settings, (a, b) = self.get_params(), _sides(X)
        if len(labels) != len(a):
            raise UsageError(f"X has {len(a)} rows and y has {len(labels)}.")
        options = settings.pop("options") or {}
        self.model_ = train(list(zip(a, b, labels, strict=True)), **settings | options)
        return self

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.model_.score(*_sides(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _sides(X: Any) -> Any:
    pairs = np.asarray(X, object)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise UsageError(f"X must have two columns of text, not the shape {pairs.shape}.")
    return pairs.T


class SimilarityRegressor(RegressorMixin, _PairEstimator):
    """Predicts graded labels, on their own scale."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, list(y))

    def predict(self, X: Any) -> Any:
        scores, (low, high) = self._scores(X), self.model_.label_range or (0, 1)
        return low + (high - low) * scores


class SimilarityClassifier(ClassifierMixin, _PairEstimator):
    """Predicts one of two classes. The larger number, or a word such as "yes", means alike."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise UsageError(f"y must have two classes, not {len(self.classes_)}.")
        self.alike_ = _class_that_means_alike(self.classes_)
        return self._fit(X, (labels == self.alike_).astype(int))

    def predict_proba(self, X: Any) -> Any:
        """The score, stretched so that the model's yes/no threshold falls at one half."""
        scores = self._scores(X)
        threshold = np.clip(self.model_.thresholds.match, 1e-6, 1 - 1e-6)
        alike = np.interp(scores, [0, threshold, 1], [0, 0.5, 1])
        return np.column_stack([1 - alike, alike] if self.alike_ else [alike, 1 - alike])

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _class_that_means_alike(classes: Any) -> int:
    """One name that npsim knows is enough: the other class is then its opposite."""
    first, second = (0.5 if value is None else value for value in map(parse_label, classes))
    if first == second:
        raise UsageError(
            f"Cannot tell which of {classes[0]} and {classes[1]} means alike: use 1 and 0."
        )
    return int(second > first)


class TextEncoder(TransformerMixin, BaseEstimator):
    """Turns single texts into a model's vectors. `model` is as in `npsim.search`."""

    def __init__(self, model: Any = None) -> None:
        self.model = model

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = Model.of(as_model(self.model))
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.model_.encode(
            np.asarray(X, object)[:, 0] if getattr(X, "shape", ())[1:] == (1,) else X
        )
