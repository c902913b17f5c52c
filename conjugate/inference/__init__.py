"""Solve, collapse and sample PyMC models."""

from .analysis import Analysis, analyse
from .collapsed import Collapsed
from .collapsing import collapse
from .explanation import Explanation, explain
from .residuals import Pivot, pivots
from .sampling import sample
from .solution import Solution, solve

__all__ = [
    "Analysis",
    "Collapsed",
    "Explanation",
    "Pivot",
    "Solution",
    "analyse",
    "collapse",
    "explain",
    "pivots",
    "sample",
    "solve",
]
