"""One row for each parameter: exact values, the draws' and ArviZ's diagnostics side by side."""

from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from .judgement import poorly_mixed, unmixed
from .mode import Point
from .quantities import Draws

_COLUMNS = [
    *("variable", "exact_mean", "mcmc_mean", "exact_sd", "mcmc_sd", "error_mcse", "mle", "map", "find_map"),
    *("r_hat", "ess_bulk", "ess_tail", "p_value", "reference", "status"),
]


def describe(
    posterior: xr.Dataset,
    labels: dict[str, list[str]],
    solution: Any,
    reference: Draws | None,
    estimates: dict[str, Point],
) -> pd.DataFrame:
    frames = []
    for name in filter(labels.get, labels):
        draws = posterior[name]
        values = draws.to_numpy()
        with np.errstate(all="ignore"):  # a constant has no R-hat, and a heavy tail may overflow
            columns = {
                "mcmc_mean": values.mean(axis=(0, 1), dtype=float),
                "mcmc_sd": values.std(axis=(0, 1), ddof=1, dtype=float),
                "ess_bulk": az.ess(draws, method="bulk"),
                "ess_tail": az.ess(draws, method="tail"),
            }
            if len(values) > 1:
                columns["r_hat"] = az.rhat(draws)
            if solution is not None and name in solution.variables:
                columns |= {"exact_mean": solution[name].mean(), "exact_sd": solution[name].std()}
            elif reference is not None:
                columns |= {
                    "exact_mean": reference[name].mean(axis=0),
                    "exact_sd": reference[name].std(axis=0),
                }
        columns |= {column: point[name] for column, point in estimates.items() if name in point}
        flat = {column: np.ravel(np.asarray(value, float)) for column, value in columns.items()}
        frames.append(pd.DataFrame(flat, labels[name]).assign(variable=name))
    return pd.concat(frames).reindex(columns=_COLUMNS)


def mark(table: pd.DataFrame, tests: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Adds how each parameter fared: by its marginal if that was tested, else by its conditional."""
    tests = tests.assign(unmixed=unmixed(tests).to_numpy())
    marked = []
    for name, rows in table.groupby("variable", sort=False):
        own = tests[tests["variable"] == name]
        if len(marginal := own[own["kind"] == "marginal"]):
            own, reference = marginal, "exact" if np.isinf(marginal["reference_size"]).all() else "simulated"
        else:
            reference = "conditional" if len(own) else "none"
        if own.index.equals(rows.index):
            p_value, stuck = own["p_value"].to_numpy(), own["unmixed"].to_numpy()
            rows = rows.assign(error_mcse=(own["shift"] * np.sqrt(own["ess_mean"])).to_numpy())
        else:  # residuals that mix the elements speak for the variable as a whole
            p_value, stuck = np.full(len(rows), own["p_value"].min(), float), own["unmixed"].any()
        cases = [p_value <= alpha, poorly_mixed(rows).to_numpy() | stuck, np.isnan(p_value)]
        status = np.select(cases, ["wrong", "unmixed", "unchecked"], "ok")
        marked.append(rows.assign(p_value=p_value, reference=reference, status=status))
    return pd.concat(marked)
