"""Prior sensitivity of a PyMC model, by power-scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2024).

Raise the prior to a power. At power 1, the derivative of any posterior mean is its covariance with the log prior,
so no refit is needed. The prior is taken on the sampler's unconstrained scale, where a power of 2 turns
Beta(a, b) into Beta(2a, 2b): a prior worth twice as many observations.
"""

from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

from conjugate.graph import evaluate, ops
from conjugate.graph.snapshot import Site, Snapshot
from conjugate.numerics import Array
from conjugate.numerics.batches import batches
from conjugate.reporting.results import Omitted, Sensitivity, Variable

from .structure import Draws, at

_MOST_QUANTITIES = 200
_LARGEST_ERROR = 0.25


def scaled_priors(snapshot: Snapshot, solved: bool, grouped: list[str]) -> list[Site]:
    """The proper priors that state the analyst's belief. The lower layers of a hierarchy are model, not belief."""
    proper = [site for site in snapshot.free if site.children and not isinstance(site.op, ops.FlatRV | ops.HalfFlatRV)]
    if solved:
        return proper
    top = [site for site in proper if not site.parents]
    return [site for site in top if site.name not in grouped] or top


def power_scaling(
    snapshot: Snapshot,
    priors: list[Site],
    variables: list[Variable],
    draws: Draws,
    columns: Draws,
    chains: int,
    independent: list[str],
) -> Sensitivity | Omitted:
    """`columns` holds the draws of each row of the variables' tables; `independent` names those with no joint part."""
    if not priors:
        return Omitted("The priors at the top of this model are flat or meet no data, so there is no weight to vary.")
    densities, count = [_log_prior(site) for site in priors], len(draws[priors[0].name])
    parts = [evaluate(densities, at(snapshot, draws, part)) for part in batches(count, sum(s.size for s in priors))]
    logs = {
        site.name: np.concatenate(own).reshape(count, -1)
        for site, own in zip(priors, zip(*parts, strict=True), strict=True)
    }
    total = np.sum([own.sum(1) for own in logs.values()], axis=0)
    if not np.isfinite(total).all():
        return Omitted("Some draws lie on the edge of the prior's range, where its log density is not finite.")
    if np.ptp(total) < 1e-9:
        return Omitted("The priors weigh every value equally, so they have no weight to vary.")

    labels, rows = [], []
    for variable, row in [(v, row) for v in variables for row in v.shown][:_MOST_QUANTITIES]:
        # The other elements' priors would add only noise.
        own = logs[variable.name][:, row] if variable.name in independent and variable.name in logs else total
        # Normal scores measure in sds where the posterior is near Normal, and still work for heavy tails.
        scores = special.ndtri(stats.rankdata(columns[variable.name][:, row]) / (count + 1))
        if np.ptp(scores):
            labels.append(variable.table.index[row])
            rows.append(_doubling(stats.zscore(scores), own - own.mean(), chains))
    table = pd.DataFrame(rows, labels, ["shift", "narrowing", "error"])
    if not (table["error"] <= np.maximum(_LARGEST_ERROR, table["shift"].abs() / 4)).all() or table.empty:
        return Omitted("These draws are too few to tell the prior's effect from Monte Carlo error.")
    return Sensitivity(table, [site.name for site in priors])


def _doubling(scores: Array, log_prior: Array, chains: int) -> tuple[float, float, float]:
    """The shift, the narrowing and the shift's Monte Carlo error, from the slopes of the mean and the variance.

    The step from power 1 to power 2 is the one that is exact for a Normal prior and posterior.
    """
    slope = np.mean(scores * log_prior)
    growth = 1 + np.clip(-np.mean(scores**2 * log_prior), 0, 1)  # of the precision: 1 plus the prior's share in it
    influence = (scores + slope / growth * (scores**2 - 1)) * log_prior / growth  # the delta method
    return slope / growth, 1 - growth**-0.5, float(az.mcse(influence.reshape(chains, -1)))


def _log_prior(site: Site) -> Any:
    density = pm.logp(site.distribution, site.value)
    if site.transform is None or site.distribution is None:
        return density
    inputs = site.distribution.owner.inputs
    jacobian = site.transform.log_jac_det(site.transform.forward(site.value, *inputs), *inputs)
    return density + jacobian if jacobian.ndim == density.ndim else density.sum() + jacobian.sum()
