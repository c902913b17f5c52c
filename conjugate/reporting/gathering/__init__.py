"""Compute what a report says. Only a PyMC model brings in PyMC."""

import platform
from datetime import date
from importlib.metadata import version
from typing import Any

from conjugate.families import Family
from conjugate.reporting.results import Analysis, Results

from .posterior import analyse_posterior

_ALWAYS = ("pymc-conjugate", "numpy", "scipy", "matplotlib")
_WITH_PYMC = ("pymc", "pytensor", "nutpie", "arviz")


def gather(
    subjects: list[tuple[str, Any, Any]], seed: int, lower_is_better: bool, verify_kwargs: dict[str, Any]
) -> Results:
    """Analyse each (name, model or posterior, draws)."""
    # Every subject is checked before the first is sampled.
    checked = [(name, _checked(subject, idata), idata) for name, subject, idata in subjects]
    if verify_kwargs and all(isinstance(subject, Family) for _, subject, _ in checked):
        raise ValueError(f"`{min(verify_kwargs)}` is no option of the report of a closed-form posterior.")
    analyses: list[Analysis] = []
    for name, subject, idata in checked:
        if isinstance(subject, Family):
            analyses.append(analyse_posterior(name, subject, lower_is_better))
        else:
            from .model import analyse_model

            analyses.append(analyse_model(name, subject, idata, seed, lower_is_better, verify_kwargs))
    packages = _ALWAYS + _WITH_PYMC * any(analysis.verification is not None for analysis in analyses)
    versions = {name: version(name) for name in packages} | {"Python": platform.python_version()}
    return Results(analyses, seed, versions, date.today().isoformat())


def _checked(subject: Any, idata: Any) -> Any:
    if not isinstance(subject, Family):
        from conjugate.inference.analysis import model_of

        return model_of(subject)
    if idata is not None:
        raise ValueError("`idata` belongs to a PyMC model; a closed-form posterior has no draws to check.")
    if subject.data is None or subject.groups == ():
        raise ValueError("`model` is a prior that has seen no data; report the result of its `update`.")
    return subject
