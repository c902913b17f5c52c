"""Match Gamma and InverseGamma variables: likelihoods of the form `rate ** events * exp(-rate * exposure)`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from conjugate.graph import ops
from conjugate.graph.ops import Variable, random
from conjugate.graph.product import Product
from conjugate.graph.snapshot import Refusal, Site
from conjugate.numerics import IntArray

from .gaussian.match import GaussianMatch
from .reader import Match, Reader, check_possible, pair_name

_LOG_ROOT_TWO_PI = log(2 * pi) / 2


class Likelihood(NamedTuple):
    position: int  # of the parameter that sets the rate
    power: float  # rate = parameter ** power
    terms: Callable[..., tuple[Any, Any, Any]]  # (xp, y, *other parameters) -> events, exposure, log base measure
    lowest: float = -np.inf  # y must lie above it
    positive: bool = False  # whether the other parameter must be


def _normal(xp: Any, y: Any, mu: Any) -> tuple[Any, Any, Any]:
    return 0.5, (y - mu) ** 2 / 2, -_LOG_ROOT_TWO_PI


_TINY = -np.finfo(float).tiny  # admits zero
_LIKELIHOODS = {
    random.PoissonRV: Likelihood(0, 1, lambda xp, y: (y, 1.0, -xp.gammaln(y + 1)), _TINY),
    random.ExponentialRV: Likelihood(0, -1, lambda xp, y: (1.0, y, 0.0), _TINY),
    random.GammaRV: Likelihood(1, -1, lambda xp, y, a: (a, y, (a - 1) * xp.log(y) - xp.gammaln(a)), 0, True),
    random.InvGammaRV: Likelihood(1, 1, lambda xp, y, a: (a, 1 / y, -(a + 1) * xp.log(y) - xp.gammaln(a)), 0, True),
    random.NormalRV: Likelihood(1, -2, _normal),
    random.LogNormalRV: Likelihood(
        1, -2, lambda xp, y, mu: (*_normal(xp, xp.log(y), mu)[:2], -_LOG_ROOT_TWO_PI - xp.log(y)), 0
    ),
    random.HalfNormalRV: Likelihood(
        1, -2, lambda xp, y, mu: (*_normal(xp, y, mu)[:2], log(2) - _LOG_ROOT_TWO_PI), _TINY
    ),
}
# A wait that reached its limit adds exposure and no event.
_CENSORED = Likelihood(0, -1, lambda xp, y, limit: (1.0 * (y < limit), y, 0.0), _TINY)


class RateRows(NamedTuple):
    """The rows of one child, flattened. Row r has the rate `multiplier[r] * rate[group[r]]`."""

    child: Site
    group: IntArray
    multiplier: Product
    terms: Callable[..., tuple[Any, Any, Any]]
    arguments: list[Product]


@dataclass(eq=False, kw_only=True)
class RateMatch(Match):
    """The first latent is the rate, or its reciprocal if `inverted`; any others belong to `gaussian`."""

    alpha: Product
    beta: Product
    inverted: bool
    rows: list[RateRows]
    gaussian: GaussianMatch | None  # Gaussian sites whose variances are all multiples of 1 / rate


def is_rate(site: Site) -> bool:
    return type(site.op) in (random.GammaRV, random.ExponentialRV, random.InvGammaRV)


def match_rate(reader: Reader, site: Site, gaussian: GaussianMatch | None = None) -> RateMatch:
    reader.check_latent(site)
    signed: list[tuple[Variable, IntArray]] = []
    *alpha, scale = (reader.positive(parameter, site, signed) for parameter in site.parameters)
    inverted = type(site.op) is random.InvGammaRV
    others = [child for child in reader.children(site) if not (gaussian and child in gaussian.sites)]
    children = [*others, *(gaussian.children if gaussian else [])]
    joint = gaussian.latents if gaussian else []
    return RateMatch(
        latents=[site, *joint],
        children=children,
        name=pair_name(f"Normal-{site.kind}" if joint else site.kind, children),
        signed=signed,
        alpha=alpha[0] if alpha else Product(np.ones(())),
        beta=scale if inverted else scale**-1,
        inverted=inverted,
        rows=[_rows(reader, site, child, signed) for child in others],
        gaussian=gaussian,
    )


def _rows(reader: Reader, site: Site, child: Site, signed: list[tuple[Variable, IntArray]]) -> RateRows:
    likelihood, parameters = _likelihood(reader, site, child)
    parameter = parameters.pop(likelihood.position)
    reader.check_only_in(site, child, parameter, parameters)
    rate = reader.product.scale(parameter)
    factor = reader.product.factor_of(rate, site)
    if factor is None:
        raise reader.misuse(site, child, f"but only a multiple of {site.name} is conjugate there")
    power = factor.power * likelihood.power * (-1 if type(site.op) is random.InvGammaRV else 1)
    if power != 1:
        raise reader.misuse(site, child, hint=_hint(likelihood))

    # Only a Poisson rate may be zero, for a row without exposure.
    zero_is_possible = type(child.op) is random.PoissonRV and not child.free and child.value.data == 0
    coefficient = rate.coefficient
    check_possible(child, np.isfinite(coefficient) & ((coefficient > 0) | ((coefficient == 0) & zero_is_possible)))
    multiplier = rate.without(site.value) ** likelihood.power
    signed += reader.product.signed(multiplier)
    if not child.free:
        check_possible(child, (child.value.data > likelihood.lowest) & np.isfinite(child.value.data))
    elif likelihood.lowest > -np.inf and child.transform is None:
        raise reader.misuse(site, child, "and is itself unknown")
    arguments = [
        reader.product(child.value),
        *(reader.positive(p, child, signed) if likelihood.positive else reader.product(p) for p in parameters),
    ]
    group = np.broadcast_to(factor.index, child.shape).ravel()
    return RateRows(
        child, group, multiplier.flat(child.shape), likelihood.terms, [a.flat(child.shape) for a in arguments]
    )


def _likelihood(reader: Reader, site: Site, child: Site) -> tuple[Likelihood, list[Variable]]:
    if type(child.op) in _LIKELIHOODS:
        return _LIKELIHOODS[type(child.op)], list(child.parameters)
    if type(child.op) is not ops.CensoredRV:
        raise reader.misuse(site, child)
    inner, lower, upper = child.parameters
    known = all(isinstance(v, ops.Constant) for v in (child.value, lower, upper))
    if not known or type(inner.owner.op) is not random.ExponentialRV or (child.value.data <= lower.data).any():
        raise Refusal(
            f"{child.name} is censored, which breaks the conjugate form of {site.name}; "
            "only Exponential waits censored from above at known limits keep it"
        )
    check_possible(child, child.value.data <= upper.data)
    return _CENSORED, [*inner.owner.op.dist_params(inner.owner), upper]


def _hint(likelihood: Likelihood) -> str:
    if likelihood.power == -2:
        return "put a Gamma on the precision (tau=) or an InverseGamma on the variance, not on a standard deviation"
    return "put a Gamma prior on the rate, or an InverseGamma on its reciprocal"
