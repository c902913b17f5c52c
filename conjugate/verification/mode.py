"""`pm.find_MAP` against the exact mode."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
from pytensor import config

from conjugate.errors import NoUniqueModeError

from .checks import Check

type Point = dict[str, Any]

_SAME_HEIGHT = 1e-3  # in log density: within about 0.05 sd of a Gaussian's mode


def exact_estimates(solution: Any) -> dict[str, Point]:
    """The MLE and the MAP, where they exist."""
    estimates = {}
    for name in () if solution is None else ("mle", "map"):
        try:
            estimates[name] = getattr(solution, name)()
        except ValueError:  # no data, several maxima, or no formula
            estimates[name] = {}
    return estimates


def check_mode(model: pm.Model, solution: Any, wanted: bool) -> tuple[Check, Point]:
    """The check, and where `find_MAP` ended."""
    if solution is None:
        return Check("mode", "skipped", "The mode has no closed form."), {}
    if not wanted:
        return Check("mode", "skipped", "Not asked for; pass find_map=True."), {}
    if model.discrete_value_vars:
        return Check("mode", "skipped", "find_MAP does not optimise discrete variables."), {}
    if len(solution.variables) < len(model.free_RVs):
        return Check("mode", "skipped", "Some variables are only drawn, and have no closed-form mode."), {}
    try:
        mode = solution.map()
    except NoUniqueModeError as error:
        return Check("mode", "note", f"There is no unique mode to compare with: {error}"), {}
    try:
        found = _find_map(model)
    except (pm.exceptions.SamplingError, np.linalg.LinAlgError):
        return Check("mode", "note", "find_MAP could not start from the model's initial point."), {}

    if edges := [name for name in solution.variables if _on_boundary(solution[name], mode[name])]:
        message = f"The mode of {', '.join(edges)} lies on the boundary, which find_MAP can only approach."
        return Check("mode", "note", message), found
    with np.errstate(all="ignore"):
        shortfall = float(solution.logpdf(**mode) - solution.logpdf(**found))
    if abs(shortfall) <= _SAME_HEIGHT:
        message = f"find_MAP reaches the exact mode, to {abs(shortfall):.1g} in log density."
        return Check("mode", "pass", message), found
    if shortfall < 0:
        message = f"find_MAP found a point {-shortfall:.2g} higher in log density than the closed-form mode."
        return Check("mode", "fail", message), found
    message = f"find_MAP stopped early, {shortfall:.2g} below the exact mode in log density. Use the exact one."
    return Check("mode", "note", message), found


def _find_map(model: pm.Model) -> Point:
    # How far it got is judged against the exact mode, so the optimiser's own complaints add nothing.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), config.change_flags(cxx=""):
        result = pm.find_MAP(
            model=model,
            return_inferencedata=True,
            jitter=False,
            progressbar=False,
            tol=1e-13,
            compile_kwargs={"mode": "FAST_COMPILE"},  # a few hundred evaluations do not repay compiling
        )
    return {variable.name: result.posterior[variable.name].to_numpy()[0, 0] for variable in model.free_RVs}


def _on_boundary(distribution: Any, value: Any) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.any((value <= distribution.ppf(0.0)) | (value >= distribution.ppf(1.0))))
