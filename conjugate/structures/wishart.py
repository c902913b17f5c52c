"""Match a Wishart precision or an inverse Wishart covariance."""

from dataclasses import dataclass

import numpy as np

from conjugate.graph import ops
from conjugate.graph.snapshot import Refusal, Site
from conjugate.numerics import Array, cholesky_or_nan

from .gaussian.match import GaussianMatch
from .gaussian.noise import cholesky_of_inverse
from .reader import Match, Reader, pair_name


@dataclass(eq=False, kw_only=True)
class WishartMatch(Match):
    """The covariance, which is the first latent or its inverse, is InverseWishart(nu, root @ root.T)."""

    nu: Array
    cholesky: Array
    is_precision: bool
    gaussian: GaussianMatch


def is_wishart(site: Site) -> bool:
    return type(site.op) in (ops.WishartRV, ops.InverseWishartRV)


def match_wishart(reader: Reader, site: Site, gaussian: GaussianMatch) -> WishartMatch:
    reader.check_latent(site)
    for child in reader.children(site):
        if child not in gaussian.sites:
            raise reader.misuse(site, child)
    if site.parents:
        raise Refusal(f"the prior of {site.name} depends on {', '.join(sorted(p.name for p in site.parents))}")
    nu, scale = (np.asarray(parameter.data, float) for parameter in site.parameters)
    is_precision = type(site.op) is ops.WishartRV  # which holds the Cholesky factor of its scale
    if is_precision and (np.diagonal(scale, axis1=-2, axis2=-1) > 0).all():
        cholesky = cholesky_of_inverse(np.tril(scale))
    else:
        cholesky = cholesky_or_nan(scale if not is_precision and np.allclose(scale, scale.mT) else np.nan * scale)
    if not np.isfinite(cholesky).all() or (nu <= site.shape[-1] - 1).any():
        raise Refusal(f"{site.name} needs a positive definite scale and nu > {site.shape[-1] - 1}")
    return WishartMatch(
        latents=[site, *gaussian.latents],
        children=gaussian.children,
        name=pair_name(f"Normal-{site.kind}" if gaussian.latents else site.kind, gaussian.children),
        nu=np.broadcast_to(nu, site.shape[:-2]),
        cholesky=np.broadcast_to(cholesky, site.shape),
        is_precision=is_precision,
        gaussian=gaussian,
    )
