"""Continuous laws moved to the whole real line, where their densities are smooth and their tails die away.

The coordinate t is the log odds of a chance, the log of a positive quantity, or the arcsinh of a location. All
values are logs, of shape (laws, points).
"""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy import special

from conjugate.distributions import Beta, Elementwise, Gamma, InverseGamma, Mixture, Normal, StudentT
from conjugate.numerics import Array, beta_tail, deviance, log_gamma_excess

SCORES = np.array([-1000, -40, -20, -10, -4.5, 0, 4.5, 10, 20, 40, 1000])  # edges of panels, in widths

_BLOCK = 1000  # laws at a time, so that the temporaries stay in the cache
_UNDERFLOW = -800.0
_PRECISION = 2e-10


class Line(ABC):
    """A vector of laws in the coordinate t. Each component of a mixture has a `centre` and a `width` there."""

    # Beyond this |t| the quantity itself leaves float64, and each tail is carried on as the power law that it is.
    reach: ClassVar[float] = 600.0

    def __init__(self, law: Elementwise) -> None:
        parts = law.components if isinstance(law, Mixture) else (law,)
        self._log_weights = law.log_weights if isinstance(law, Mixture) else None
        self._parts = [self._placed(part) for part in parts]
        outlines = np.array([np.broadcast_arrays(*self._outline(part)) for part in self._parts])
        self.centre, self.width, self._lower_power, self._upper_power = outlines.swapaxes(0, 1)

    @property
    def tolerance(self) -> float:
        """The relative error to aim for: rounding in t itself limits it for very narrow laws."""
        return max(_PRECISION, 2e-15 * float(((np.abs(self.centre) + 1) / self.width).max()))

    def landmarks(self, scores: Array) -> Array:
        """The points (scores, components, laws) that lie so many widths from each centre."""
        return self.centre + scores[:, None, None] * self.width

    def profile(self, t: Array) -> Array:
        """The logs of the density of t, of the lower tail and of the upper tail: (3, laws, points)."""
        with np.errstate(all="ignore"):
            each = [self._profile(position, t) for position in range(len(self._parts))]
            if self._log_weights is None:
                return each[0]
            mixed = reduce(np.logaddexp, np.array(each) + self._log_weights.T[:, None, :, None])
            return _completed(mixed[0], np.minimum(mixed[1], mixed[2]), mixed[1] < mixed[2])

    def overhang(self) -> Array:
        """The integral over x of each law's lower and upper tail beyond `reach`, where it is finite: (laws, 2)."""
        ends, total = np.array([-self.reach, self.reach]), np.zeros((self.centre.shape[1], 2))
        for position, powers in enumerate(np.stack([self._lower_power, self._upper_power], axis=-1)):
            with np.errstate(all="ignore"):
                log_area = self._profile(position, ends)[1:].min(0) + self.log_slope(ends) - np.log(powers - 1)
                log_weight = 0.0 if self._log_weights is None else self._log_weights[:, position, None]
                total += np.where(powers > 1, np.exp(log_area + log_weight), 0.0)
        return total

    def _profile(self, position: int, t: Array) -> Array:
        part, count = self._parts[position], self.centre.shape[1]
        if count <= _BLOCK:
            return self._block(part, (position, slice(None), None), t)
        blocks = (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
        return np.concatenate([self._block(part[laws], (position, laws, None), t) for laws in blocks], axis=1)

    def _block(self, part: Any, own: tuple[Any, ...], t: Array) -> Array:
        near = np.clip(t, -self.reach, self.reach)
        log_density = self._log_density(part, near)
        lower = near < self.centre[own]
        log_tail = np.full(log_density.shape, -np.inf)
        laws, points = np.nonzero(log_density > _UNDERFLOW)
        log_tail[laws, points] = np.log(self._tail(part, laws, near[points], lower[laws, points]))
        power = np.where(t < 0, self._lower_power[own], -self._upper_power[own])
        decay = power * (t - near)
        return _completed(log_density + decay, log_tail + decay, lower)

    def _placed(self, law: Any) -> Any:
        return law

    def _log_density(self, law: Any, t: Array) -> Array:
        return law[:, None].logpdf(self._value(t)) + self.log_slope(t)

    def _tail(self, law: Any, laws: Array, t: Array, lower: Array) -> Array:
        x, tail = self._value(t), np.empty(len(t))
        tail[lower] = law[laws[lower]].cdf(x[lower])
        tail[~lower] = law[laws[~lower]].sf(x[~lower])
        return tail

    @abstractmethod
    def _outline(self, law: Any) -> list[Array]:
        """The centre, the width, and the rates at which the lower and upper tails fall in t."""

    @abstractmethod
    def _value(self, t: Array) -> Array: ...

    @abstractmethod
    def log_slope(self, t: Array) -> Array:
        """log dx/dt."""

    @abstractmethod
    def moved(self, t: Array, shift: float, lift: float) -> Array:
        """The coordinate of x + shift + lift |x|; one of the two is 0. It is infinite outside the support."""


class _Log(Line):
    def _outline(self, law: Gamma | InverseGamma) -> list[Array]:
        sign = 1 if isinstance(law, Gamma) else -1
        return [sign * np.log(law.alpha / law.beta), np.sqrt(_log_variance(law.alpha)), law.alpha, law.alpha]

    def _value(self, t: Array) -> Array:
        return np.exp(t)

    def log_slope(self, t: Array) -> Array:
        return t

    def moved(self, t: Array, shift: float, lift: float) -> Array:
        return _log_moved(t, shift, lift)


class _LogOdds(Line):
    def _placed(self, law: Beta) -> Beta:
        return Beta(*np.broadcast_arrays(law.alpha, law.beta))

    def _outline(self, law: Beta) -> list[Array]:
        alpha, beta = law.alpha, law.beta
        return [np.log(alpha / beta), np.sqrt(_log_variance(alpha) + _log_variance(beta)), alpha, beta]

    def _value(self, t: Array) -> Array:
        return special.expit(t)

    def log_slope(self, t: Array) -> Array:
        return special.log_expit(t) + special.log_expit(-t)

    def moved(self, t: Array, shift: float, lift: float) -> Array:
        log_x = special.log_expit(t)
        return _log_moved(log_x, shift, lift) - _log_moved(special.log_expit(-t), -shift - lift * np.exp(log_x), 0.0)

    # Both work with x and 1 − x apart, since a chance within 1e-16 of 1 has no float of its own.
    def _log_density(self, law: Beta, t: Array) -> Array:
        shapes = np.array([law.alpha, law.beta, law.alpha + law.beta])[..., None]
        excess = log_gamma_excess(shapes)
        drop = deviance(shapes[:2], shapes[2] * self._value(np.array([t, -t]))[:, None]).sum(0)
        return excess[2] - excess[0] - excess[1] - drop

    def _tail(self, law: Beta, laws: Array, t: Array, lower: Array) -> Array:
        alpha, beta = law.alpha[laws], law.beta[laws]
        own, other, t = np.where(lower, alpha, beta), np.where(lower, beta, alpha), np.where(lower, t, -t)
        tail, rounded = np.empty(len(t)), t > 4  # the upper tail is slower, so it serves only where it must
        tail[~rounded] = beta_tail(own[~rounded], other[~rounded], self._value(t[~rounded]))
        tail[rounded] = beta_tail(other[rounded], own[rounded], self._value(-t[rounded]), upper=True)
        return tail


class _Arcsinh(Line):
    reach: ClassVar = 150.0

    def __init__(self, law: Any) -> None:
        first = law.components[0] if isinstance(law, Mixture) else law
        mu, sigma = np.broadcast_arrays(first.mu, first.sigma)
        self._origin, self._scale = mu[np.argmin(sigma)], sigma.min()
        super().__init__(law)

    def _placed(self, law: Normal | StudentT) -> Any:
        standard = {"mu": (law.mu - self._origin) / self._scale, "sigma": law.sigma / self._scale}
        return type(law)(**law.parameters() | standard)

    def _outline(self, law: Normal | StudentT) -> list[Array]:
        nu = law.nu if isinstance(law, StudentT) else 1.0
        return [np.arcsinh(law.mu), law.sigma / np.hypot(1, np.hypot(law.mu, law.sigma)), nu, nu]

    def landmarks(self, scores: Array) -> Array:
        """In the bulk they follow the law's own scale, and the outermost go on into a power-law tail."""
        marks = np.arcsinh(np.stack([part.mu + scores[:, None] * part.sigma for part in self._parts], axis=1))
        return marks + np.where(np.abs(scores) > 100, 100 * scores, 0.0)[:, None, None]

    def _value(self, t: Array) -> Array:
        return np.sinh(t)

    def log_slope(self, t: Array) -> Array:
        return np.logaddexp(t, -t) + np.log(self._scale / 2)

    def _log_density(self, law: Any, t: Array) -> Array:
        return super()._log_density(law, t) - np.log(self._scale)

    def moved(self, t: Array, shift: float, lift: float) -> Array:
        x = self._value(np.clip(t, -self.reach, self.reach))
        step = shift / self._scale + lift * np.abs(x + self._origin / self._scale)
        return np.arcsinh(x + step) + np.sign(x + step) * np.maximum(np.abs(t) - self.reach, 0)


_LINES: dict[type, type[Line]] = {
    Beta: _LogOdds,
    Gamma: _Log,
    InverseGamma: _Log,
    Normal: _Arcsinh,
    StudentT: _Arcsinh,
}


def line_of(law: Elementwise) -> Line:
    """The coordinate that suits a vector of laws."""
    kind = type(law.components[0] if isinstance(law, Mixture) else law)
    if kind not in _LINES:
        raise ValueError(
            f"Expected Beta, Gamma, inverse Gamma, Normal or Student-t posteriors, or mixtures of them; got "
            f"{kind.__name__}. For others, compare the draws of `sample`."
        )
    return _LINES[kind](law)


def _log_variance(alpha: Array) -> Array:
    """About the variance of the log of a Gamma variable."""
    return 1 / alpha**2 + 1 / (alpha + 0.5)


def _log_moved(log_x: Array, shift: Array, lift: float) -> Array:
    with np.errstate(all="ignore"):
        shifted = np.where(shift == 0, log_x, np.log(np.maximum(np.exp(log_x) + shift, 0)))
        return shifted + np.log1p(max(lift, -1.0))


def _completed(log_density: Array, log_tail: Array, lower: Array) -> Array:
    rest = np.log1p(-np.exp(log_tail))
    return np.array([log_density, np.where(lower, log_tail, rest), np.where(lower, rest, log_tail)])
