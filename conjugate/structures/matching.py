"""Find every set of variables that is conjugate given the rest, and a reason for each variable that is not."""

from collections.abc import Iterable
from contextlib import suppress

from conjugate.graph.linear import NotLinear
from conjugate.graph.ops import random
from conjugate.graph.snapshot import Refusal, Site, Snapshot

from .finite import is_finite, match_finite
from .gaussian.match import LIKELIHOODS, check_gaussian, connected, is_gaussian, match_gaussian
from .rates import is_rate, match_rate
from .reader import Match, Reader
from .simplex import is_simplex, match_simplex
from .wishart import is_wishart, match_wishart


def has_conjugate_prior(site: Site) -> bool:
    return any(test(site) for test in (is_simplex, is_rate, is_gaussian, is_wishart, is_finite))


def find_matches(snapshot: Snapshot, sites: Iterable[Site]) -> tuple[list[Match], dict[Site, str]]:
    """Matches among `sites`, and why each other free variable has none. Matches may share a child."""
    reader = Reader(snapshot, sites)
    free = [site for site in snapshot.free if site in reader.sites]
    matches: list[Match] = []
    reasons: dict[Site, str] = {}
    gaussians = set()
    for site in filter(is_gaussian, free):
        try:
            check_gaussian(reader, site)
            gaussians.add(site)
        except Refusal as refusal:
            reasons[site] = str(refusal)

    for site in free:
        if not is_gaussian(site):
            try:
                matches.append(_match_alone(reader, site, gaussians))
                gaussians -= set(matches[-1].latents)
            except Refusal as refusal:
                reasons[site] = str(refusal)

    while gaussians:
        block = connected(reader, [next(site for site in free if site in gaussians)], gaussians)
        dropped = gaussians.intersection(block)
        try:
            matches.append(match_gaussian(reader, block, gaussians))
        except NotLinear as refusal:  # the others may still be linear, given these
            dropped = set(refusal.culprits)
            reasons |= {site: f"{site.name} enters a Gaussian mean through {refusal}" for site in dropped}
        except Refusal as refusal:
            reasons |= dict.fromkeys(dropped, str(refusal))
        gaussians -= dropped
    return matches, reasons


def _match_alone(reader: Reader, site: Site, gaussians: set[Site]) -> Match:
    if is_simplex(site):
        return match_simplex(reader, site)
    if is_finite(site):
        return match_finite(reader, site)
    if not is_rate(site) and not is_wishart(site):
        raise Refusal(f"the {site.kind} prior of {site.name} has no conjugate form{_hint(reader, site)}")

    # A scale takes along the Gaussian variables whose variances are multiples of it.
    reader.check_latent(site)
    block = connected(reader, [c for c in reader.children(site) if type(c.op) in LIKELIHOODS], gaussians)
    if is_wishart(site):
        try:
            return match_wishart(reader, site, match_gaussian(reader, block, gaussians, site))
        except NotLinear as refusal:
            raise Refusal(f"the means under {site.name} are not linear: they use {refusal}") from None
    if any(other in gaussians or type(other.op) is random.MvNormalRV for other in block):
        with suppress(Refusal):
            return match_rate(reader, site, match_gaussian(reader, block, gaussians, site))
    return match_rate(reader, site)


def _hint(reader: Reader, site: Site) -> str:
    for child in reader.children(site):
        if type(child.op) is random.NormalRV and site in reader.snapshot.sources(child.parameters[1]):
            return "; an InverseGamma prior on the variance has one"
        if type(child.op) is random.PoissonRV:
            return "; a Gamma prior on the rate has one"
        if type(child.op) in (random.BernoulliRV, random.BinomialRV):
            return "; a Beta prior on the probability has one"
    return ""
