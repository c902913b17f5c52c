"""The conjugate families: one immutable object holds a belief, and `update` returns the next."""

from .base import Family
from .beta import BetaBernoulli, BetaGeometric, BetaNegativeBinomial
from .dirichlet import DirichletMultinomial
from .finite import DiscreteBernoulli
from .gamma import GammaExponential, GammaPoisson
from .mixture import Mixture
from .multivariate import MvNormalKnownCovariance, MvNormalKnownMean, NormalInverseWishart
from .normal import NormalInverseGamma, NormalKnownMean, NormalNormal
from .reduced import Reduced
from .regression import LinearRegression, RegressionKnownNoise
from .storage import load

# To add a family, import it above and name it here.
__all__ = [
    "FAMILIES",
    "BetaBernoulli",
    "BetaGeometric",
    "BetaNegativeBinomial",
    "DirichletMultinomial",
    "DiscreteBernoulli",
    "Family",
    "GammaExponential",
    "GammaPoisson",
    "LinearRegression",
    "Mixture",
    "MvNormalKnownCovariance",
    "MvNormalKnownMean",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "NormalKnownMean",
    "NormalNormal",
    "Reduced",
    "RegressionKnownNoise",
    "load",
]

FAMILIES: dict[str, type[Family]] = {
    name: item
    for name in __all__
    if isinstance(item := globals().get(name), type) and issubclass(item, Family) and item is not Family
}
