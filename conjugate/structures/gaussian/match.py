"""Match Gaussian variables that enter Gaussian means linearly, as one least-squares problem."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import eye_array, kron

from conjugate.graph import ops
from conjugate.graph.linear import ONE, Linear, Slots
from conjugate.graph.ops import Variable, random
from conjugate.graph.selection import positions
from conjugate.graph.snapshot import Refusal, Site
from conjugate.numerics import LOG_2PI, Array, IntArray
from conjugate.structures.reader import Match, Reader, check_possible, pair_name

from .noise import Noise, read_noise, triangle
from .normaliser import LogNormaliser
from .prior import GaussianPrior, is_gaussian

__all__ = ["LIKELIHOODS", "GaussianMatch", "check_gaussian", "connected", "is_gaussian", "match_gaussian"]

LIKELIHOODS = (random.NormalRV, random.MvNormalRV, random.LogNormalRV)


@dataclass(eq=False, kw_only=True)
class GaussianMatch(Match):
    """The log density is that of both normalisers, less `|rows|**2 / 2`, over the unknowns."""

    prior: GaussianPrior
    rows: Linear  # whitened residuals: first of the data, then of the proper priors
    data_rows: int
    normaliser: LogNormaliser  # of the data
    plain: Array  # unknowns whose effect on the means does not vary with other variables
    # With a shared variance or covariance: which of its elements scales each row, and each unknown.
    scale_size: int = 0
    row_scale: IntArray = field(default_factory=lambda: np.zeros(0, np.intp))
    column_scale: IntArray = field(default_factory=lambda: np.zeros(0, np.intp))

    @property
    def slots(self) -> Slots:
        return self.prior.linears.slots


def check_gaussian(reader: Reader, site: Site) -> None:
    """Refuse `site` unless all that use it are Gaussian, and use it in their means."""
    reader.check_latent(site)
    for child in reader.children(site):
        if type(child.op) not in LIKELIHOODS or (type(child.op) is random.LogNormalRV and child.free):
            raise reader.misuse(site, child, hint=_hint(child))
        mean, spread = child.parameters
        reader.check_only_in(site, child, mean, [spread])


def _hint(child: Site) -> str:
    if type(child.op) in (random.BernoulliRV, random.BinomialRV):
        return "without covariates, a Beta prior on the probability would be"
    return "without covariates, a Gamma prior on the rate would be" if type(child.op) is random.PoissonRV else ""


def connected(reader: Reader, seeds: Iterable[Site], candidates: set[Site]) -> list[Site]:
    """The seeds, the candidates that they reach through shared children, and all children of those."""
    found, waiting = set(), list(seeds)
    while waiting:
        if (site := waiting.pop()) not in found:
            found.add(site)
            waiting += [*(site.parents & candidates), *(reader.children(site) if site in candidates else ())]
    return [site for site in reader.sites if site in found]


def match_gaussian(
    reader: Reader, sites: list[Site], candidates: set[Site], scale: Site | None = None
) -> GaussianMatch:
    """Read a connected set of sites. With `scale`, every variance must be a multiple of it, and it counts as one."""
    return _Builder(reader, [site for site in sites if site in candidates], scale).build(sites)


class _Builder:
    def __init__(self, reader: Reader, latents: list[Site], scale: Site | None) -> None:
        self.reader, self.latents, self.scale = reader, latents, scale
        self.signed: list[tuple[Variable, IntArray]] = []
        self.normaliser = LogNormaliser()
        self.scale_of: dict[Site, IntArray] = {}
        self.prior = GaussianPrior(reader, latents, self._noise)
        self.linears = self.prior.linears
        self.plain = np.ones(1 + self.prior.size, bool)

    def build(self, sites: list[Site]) -> GaussianMatch:
        children = [site for site in sites if site not in self.linears.latents]
        proper = [part for part in self.prior.parts if type(part.site.op) is not ops.FlatRV]
        forms = [*map(self._residuals, children), self.prior.rows]
        rows = Linear.stack(forms).compact()
        if not np.isfinite(rows.matrix.data).all():
            raise Refusal(f"the means or data of {', '.join(site.name for site in sites)} are not all finite")
        match = GaussianMatch(
            latents=self.latents,
            children=children,
            name=pair_name("Gaussian", children),
            signed=self.signed,
            prior=self.prior,
            rows=rows,
            data_rows=sum(child.size for child in children),
            normaliser=self.normaliser,
            plain=self.plain,
        )
        if self.scale:
            self._assign_scales(match, [*children, *(part.site for part in proper)])
        return match

    def _residuals(self, child: Site) -> Linear:
        if type(child.op) is random.LogNormalRV and not child.free:
            check_possible(child, child.value.data > 0)
            logs = np.log(np.broadcast_to(child.value.data, child.shape))
            value = Linear.constant(logs)
            self.normaliser.constant -= logs.sum()
        else:
            value = self.linears(child.value)
        form = (self.linears(child.parameters[0]) + -value).broadcast(child.shape)
        self.plain[form.columns[(form.features[:, 1:] != ONE).any(axis=1)]] = False
        noise = self._noise(child)
        if noise.matrix is not None:
            whitener = triangle(self.reader, child, noise, whitening=True)
            form = self.linears.contract(form, positions(child.shape)[..., None, :], whitener)
            self.normaliser.add(whitener.map(lambda a: np.diagonal(a, axis1=-2, axis2=-1)), child.size)
        self.normaliser.add(noise.sd**-1, child.size)
        self.normaliser.constant -= child.size * LOG_2PI / 2
        return self.linears.times(form, noise.sd**-1)

    def _noise(self, site: Site) -> Noise:
        """The site's spread, less the shared scale, whose element for each row is noted."""
        noise = read_noise(self.reader, site, self.signed)
        scale = self.scale
        if scale is None:
            return noise
        is_variance = type(scale.op) in (random.InvGammaRV, ops.InverseWishartRV)
        if type(scale.op) in (ops.WishartRV, ops.InverseWishartRV):
            fits = noise.matrix is scale.value and noise.inverted != is_variance
            index = noise.index[..., None] if fits and noise.index is not None else None
            noise = Noise(noise.sd)
        else:
            factor = self.reader.product.factor_of(noise.sd, scale)
            index = factor.index if factor and factor.power == (0.5 if is_variance else -0.5) else None
            noise = Noise(noise.sd.without(scale.value), noise.matrix, noise.index, noise.inverted)
        if index is None and scale not in site.parents:
            raise Refusal(f"the variance of {site.name} is not a multiple of {scale.name}, as a joint form would need")
        if index is None:
            hint = "an InverseWishart belongs on a covariance (cov=), and a Wishart on a precision (tau=)"
            raise self.reader.misuse(scale, site, hint=hint if len(scale.shape) > 1 and noise.sd.shape else "")
        self.reader.check_only_in(scale, site, site.parameters[1], site.parameters[:1])
        unknown = {other.name for other in site.parents - {scale, *self.latents}} | (
            {site.name} if site.free and site not in self.latents else set()
        )
        if unknown or noise.sd.factors or not (noise.matrix is None or isinstance(noise.matrix, ops.Constant)):
            also = f"is also bound up with {', '.join(sorted(unknown))}" if unknown else "does so more than once"
            raise self.reader.misuse(scale, site, f"and {also}")
        self.scale_of[site] = np.broadcast_to(index, site.shape).ravel()
        return noise

    def _assign_scales(self, match: GaussianMatch, row_sites: list[Site]) -> None:
        """The joint form holds only if no unknown joins rows under different elements of the scale."""
        assert self.scale is not None
        match.scale_size = self.scale.size
        match.row_scale = np.concatenate([np.zeros(0, np.intp), *(self.scale_of[site] for site in row_sites)])
        match.column_scale = np.zeros(len(self.plain), np.intp)
        rows, columns = _pattern(match.rows)
        match.column_scale[columns] = match.row_scale[rows]
        separate = (match.column_scale[columns] == match.row_scale[rows]).all()
        for part in match.prior.parts:
            rows, columns = _pattern(part.form)
            separate &= (match.column_scale[columns] == match.column_scale[part.columns.ravel()[rows]]).all()
        if not separate:
            raise Refusal(f"rows with different elements of {self.scale.name} share a Gaussian variable")
        if type(self.scale.op) in (ops.WishartRV, ops.InverseWishartRV):
            side = self.scale.shape[-1]
            forms = [match.rows, *(part.form for part in match.prior.parts)]
            if any(s.size % side for s in self.latents) or not all(_columnwise(f, match.size, side) for f in forms):
                raise Refusal(f"the means under {self.scale.name} do not have the same form in every column")


def _pattern(form: Linear) -> tuple[IntArray, IntArray]:
    """The row and the unknown of each entry."""
    entries = form.matrix.tocoo()
    columns = form.columns[entries.col]
    kept = (columns != ONE) & (entries.data != 0)
    return entries.row[kept], columns[kept]


def _columnwise(form: Linear, unknowns: int, side: int) -> bool:
    """Whether the map treats each of the `side` columns alike, and each on its own."""
    design = form.design(1 + unknowns)[:, 1:]
    return not (design - kron(design[::side, ::side], eye_array(side), format="csr")).count_nonzero()
