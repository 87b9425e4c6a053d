"""scikit-learn's own checks.

They make X of any number of numeric columns. So that they apply, each estimator here reads the
first columns as its texts. All else is the estimator's own.
"""

from sklearn.utils.estimator_checks import parametrize_with_checks

from npsim.sklearn import SimilarityClassifier, SimilarityRegressor, TextEncoder

NO_MEANING = "It wants a good score from numbers, which mean nothing as texts."
EXCEPTIONS = {
    "check_regressors_train": NO_MEANING,
    "check_classifiers_train": NO_MEANING,
    "check_classifiers_classes": "The classes' names must tell which one means alike.",
}
OF_THE_ENCODER = {
    "check_complex_data": "Any value is read as a text, so none is refused for its kind.",
    "check_fit1d": "A flat list of texts is its usual input.",
    "check_fit2d_predict1d": "A flat list of texts is its usual input.",
}


class Regressor(SimilarityRegressor):
    def _sides(self, cells):
        return super()._sides(cells[:, :2])


class Classifier(SimilarityClassifier):
    def _sides(self, cells):
        return super()._sides(cells[:, :2])


class Encoder(TextEncoder):
    def _only_column(self, cells):
        return super()._only_column(cells[:, :1])


QUICK = {"epochs": 1, "encoder": "mean", "options": {"epoch_pairs": 0}}


@parametrize_with_checks(
    [Regressor(**QUICK), Classifier(**QUICK), Encoder("mean")],
    expected_failed_checks=lambda each: OF_THE_ENCODER if type(each) is Encoder else EXCEPTIONS,
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)
