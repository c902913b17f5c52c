"""Solve, collapse and sample PyMC models."""

from .collapsing import Collapsed, collapse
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
    "explain",
    "independent_draws",
    "pivots",
    "sample",
    "solve",
]
