"""What the textbook models share. Each is a function that fills the model in context."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm


def standardised(x) -> np.ndarray:
    x = np.asarray(x, float)
    return (x - np.nanmean(x)) / np.nanstd(x)


def coords(**labels) -> None:
    pm.modelcontext(None).add_coords({dim: range(x) if isinstance(x, int) else x for dim, x in labels.items()})


def index(dim: str, column: pd.Series):
    """The code of each row, as data, with the levels as the labels of `dim`."""
    codes, levels = pd.factorize(column, sort=True)
    coords(**{dim: levels})
    return pm.Data(f"{dim}_index", codes)


def grid_neighbours(side: int) -> np.ndarray:
    cells = np.indices((side, side)).reshape(2, -1).T
    return (np.abs(cells[:, None] - cells).sum(-1) == 1).astype(int)


def from_formula(formula, data, **kwargs):
    bambi.Model(formula, data, **kwargs).build()
