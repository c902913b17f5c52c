"""Solve, collapse and sample PyMC models."""

from .collapsing import Collapsed, collapse
from .datatree import element_labels
from .explanation import Explanation, explain
from .residuals import Pivot, pivots
from .sampling import independent_draws, sample
from .solution import Solution, solve

__all__ = [
    "Collapsed",
    "Explanation",
    "Pivot",
    "Solution",
    "collapse",
    "element_labels",
    "explain",
    "independent_draws",
    "pivots",
    "sample",
    "solve",
]
