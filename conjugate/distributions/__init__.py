"""Label-free distributions, batched over leading axes. Conjugate ones have `update` and `log_evidence`."""

from .base import DEFAULT_PROB, Distribution, Elementwise, Joint, check_draws, check_prob
from .beta import Beta, Dirichlet
from .discrete import BetaBinomial, BetaNegativeBinomial, DirichletMultinomial, NegativeBinomial
from .entries import InverseWishartEntries, WishartEntries
from .gamma import Gamma, InverseGamma
from .normal import MultivariateNormal, MultivariateT, Normal, StudentT
from .normal_inverse import Coefficients, NormalInverseWishart, Regression
from .wishart import InverseWishart, Wishart

__all__ = [
    "DEFAULT_PROB",
    "Beta",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "Coefficients",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "Elementwise",
    "Gamma",
    "InverseGamma",
    "InverseWishart",
    "InverseWishartEntries",
    "Joint",
    "MultivariateNormal",
    "MultivariateT",
    "NegativeBinomial",
    "Normal",
    "NormalInverseWishart",
    "Regression",
    "StudentT",
    "Wishart",
    "WishartEntries",
    "check_draws",
    "check_prob",
]
