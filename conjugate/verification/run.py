"""The verification from start to end."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from conjugate.distributions import check_prob
from conjugate.errors import ImproperError, InputError, NotConjugateError
from conjugate.inference import Analysis, analyse, solve

from .density import check_density
from .judgement import check_convergence, check_draws, findings, listed, run_tests
from .mode import check_mode, exact_estimates
from .quantities import Comparison
from .result import Verification
from .samplers import SAMPLERS, run_sampler
from .sources import read_draws
from .table import describe, mark


def verify(
    model: pm.Model | Analysis | None = None,
    idata: Any = None,
    alpha: float = 0.01,
    find_map: bool | None = None,
    random_seed: int | np.random.Generator | None = None,
    *,
    sampler: str | None = None,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> Verification:
    """Test draws against the exact posterior of a wholly or partly conjugate model.

    Parameters
    ----------
    model : pm.Model, optional
        Defaults to the model in context.
    idata : DataTree, Dataset, dict of arrays or path, optional
        Draws of every free variable, from any sampler; arrays are shaped (chain, draw, ...) or (draw, ...).
        A path names a netCDF or .npz file. Without it the model is sampled here.
    alpha : float
        The chance, at most, that right draws fail.
    find_map : bool, optional
        Whether to compare `pm.find_MAP` with the exact mode. By default, only when no `idata` is given.
    random_seed : int or Generator, optional
        Seeds the sampler and the simulated references.
    sampler : {"nutpie", "pymc", "metropolis", "slice", "smc", "advi", "fullrank_advi"}, optional
        What to run in place of `pm.sample`'s own choice.
    progressbar : bool
        Whether the sampler shows its progress.
    **sample_kwargs
        For the sampler; by default it takes 4 chains of 1,000 draws.

    Returns
    -------
    Verification

    Raises
    ------
    ValueError
        If the draws lack a variable, have the wrong shape or labels, or are not finite; or if the posterior
        is improper.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugate.models import beta_bernoulli
    >>> model = beta_bernoulli([1, 0, 0, 1, 0], alpha=2, beta=2)
    >>> rng = np.random.default_rng(0)
    >>> verify(model, {"theta": rng.beta(4, 5, (4, 1000))}, random_seed=0).verdict
    'pass'
    >>> verify(model, {"theta": rng.beta(3, 4, (4, 1000))}, random_seed=0).verdict
    'fail'
    """
    analysis = analyse(model)
    model = analysis.model
    check_prob(alpha, "alpha")
    _check_options(sampler, idata is not None, sample_kwargs)

    # Streams of their own: draws that were made with the same seed must not reappear in the reference.
    sampler_seed, own_seed = np.random.default_rng(random_seed).integers(2**32, size=2).tolist()
    rng = np.random.default_rng(own_seed)
    solution = _solution(analysis)
    source = "given draws"
    if sampled := idata is None:
        source = sampler or "pm.sample"
        idata = run_sampler(model, sampler, random_seed=sampler_seed, progressbar=progressbar, **sample_kwargs)
    tree = read_draws(analysis, idata)
    posterior = tree["posterior"].to_dataset()

    density = check_density(model, solution, rng)
    mode, found = check_mode(model, solution, sampled if find_map is None else find_map)
    labels = {rv.name: analysis.frame.labels(rv.name, posterior[rv.name].shape[2:]) for rv in model.free_RVs}
    comparison = Comparison(analysis, solution, {name: posterior[name].to_numpy() for name in labels}, labels, rng)
    tests = run_tests(comparison.quantities)
    estimates = exact_estimates(solution) | {"find_map": found}
    table = mark(describe(posterior, labels, solution, comparison.reference, estimates), tests, alpha)

    divergences = _divergences(tree)
    checks = (density, mode, check_draws(tests, alpha), check_convergence(table, tests, divergences))
    faults = [check.message for check in (density, mode) if check.status == "fail"]
    return Verification(
        checks,
        table,
        tests,
        idata if sampled else tree,
        alpha,
        source,
        divergences,
        findings=(*faults, *findings(tests, table, alpha)),
        unchecked=(*_unchecked(table), *comparison.gaps),
        _quantities=tuple(comparison.quantities),
    )


def _check_options(sampler: str | None, has_draws: bool, sample_kwargs: dict[str, Any]) -> None:
    if sampler is not None and sampler not in SAMPLERS:
        raise InputError(f"sampler is {sampler!r}; expected one of {', '.join(SAMPLERS)}")
    if has_draws and (unused := [*(["sampler"] if sampler else []), *sample_kwargs]):
        raise InputError(f"{', '.join(unused)} cannot be given with idata, since nothing is sampled")


def _solution(analysis: Analysis) -> Any:
    try:
        return solve(analysis)
    except ImproperError:
        raise
    except NotConjugateError:
        return None


def _divergences(tree: xr.DataTree) -> int | None:
    stats = tree.children.get("sample_stats")
    return int(stats["diverging"].sum()) if stats is not None and "diverging" in stats else None


def _unchecked(table: pd.DataFrame) -> list[str]:
    reasons = {
        "none": "The distribution of {}: it has no exact form. Only R-hat and ESS were examined.",
        "conditional": "The marginal of {}: only the conditional, given the rest of each draw, is known.",
    }
    names = {kind: list(table.loc[table["reference"] == kind, "variable"].unique()) for kind in reasons}
    return [sentence.format(listed(names[kind])) for kind, sentence in reasons.items() if names[kind]]
