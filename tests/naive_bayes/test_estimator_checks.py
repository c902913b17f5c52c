from sklearn.utils.estimator_checks import parametrize_with_checks

from conjugate.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB


@parametrize_with_checks(
    [
        BernoulliNB(),
        CategoricalNB(),
        GaussianNB(),
        GaussianNB(prediction="mle"),
        MultinomialNB(),
        MultinomialNB(prediction="map", alpha=2.0, missing="drop"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
