"""scikit-learn estimators. For the two that train, X holds a pair of texts in each row."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from npsim.api.model import Model
from npsim.api.training import train
from npsim.errors import UsageError
from npsim.model.builtin import as_model
from npsim.tables.labels import parse_label


class _ReadsText(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.allow_nan = True  # A missing value is a blank text.
        return tags


class _PairEstimator(_ReadsText):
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
        settings, (a, b) = self.get_params(), self._sides(X)
        options = settings.pop("options") or {}
        self.model_ = train(list(zip(a, b, labels, strict=True)), **settings | options)
        return self

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.model_.score(*self._sides(_cells(self, X, reset=False)))

    def _checked(self, X: Any, y: Any) -> tuple[Any, Any]:
        cells, y = _cells(self, X, reset=True), validate_data(self, y=y)
        if len(y) != len(cells):
            raise UsageError(f"X has {len(cells)} rows and y has {len(y)}.")
        return cells, y

    def _sides(self, cells: Any) -> Any:
        if cells.shape[1] != 2:
            raise UsageError(f"X must have two columns of text, not {cells.shape[1]} feature(s).")
        return cells.T


def _cells(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """The columns count by their place, so their names are dropped."""
    try:
        cells = check_array(X, dtype=object, ensure_all_finite=False)
        return validate_data(estimator, cells, reset=reset, skip_check_array=True)
    except ValueError as error:
        raise UsageError(str(error)) from error


class SimilarityRegressor(RegressorMixin, _PairEstimator):
    """Predicts graded labels, on their own scale."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(*self._checked(X, y))

    def predict(self, X: Any) -> Any:
        scores, (low, high) = self._scores(X), self.model_.label_range or (0, 1)
        return low + (high - low) * scores


class SimilarityClassifier(ClassifierMixin, _PairEstimator):
    """Predicts one of two classes. The larger number, or a word such as "yes", means alike."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise UsageError(
                "Only binary classification is supported. y must have two classes, but it is "
                f"{type_of_target(y)} and has {len(self.classes_)} class(es)."
            )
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _class_that_means_alike(classes: Any) -> int:
    """One name that npsim knows is enough: the other class is then its opposite."""
    first, second = (0.5 if value is None else value for value in map(parse_label, classes))
    if first == second:
        raise UsageError(
            f"Cannot tell which of {classes[0]} and {classes[1]} means alike: use 1 and 0."
        )
    return int(second > first)


class TextEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _ReadsText):
    """Turns single texts into a model's vectors. `model` is as in `npsim.search`."""

    def __init__(self, model: Any = None) -> None:
        self.model = model

    def fit(self, X: Any, y: Any = None) -> Self:
        self._texts(X, reset=True)
        self.model_ = Model.of(as_model(self.model))
        self._n_features_out = self.model_.get_embedding_dimension()
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.model_.encode(self._texts(X, reset=False))

    def _texts(self, X: Any, reset: bool) -> Any:
        is_flat = not issparse(X) and np.asarray(X, object).ndim <= 1
        if is_flat:  # This is how scikit-learn's own vectorisers take texts.
            return X
        return self._only_column(_cells(self, X, reset))

    def _only_column(self, cells: Any) -> Any:
        if cells.shape[1] != 1:
            raise UsageError(f"X must have one column of text, not {cells.shape[1]}.")
        return cells[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
