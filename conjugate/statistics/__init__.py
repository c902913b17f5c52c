"""Sufficient statistics: weighted, mergeable, and batched over groups."""

from .base import Statistic
from .counts import Counts
from .events import Events
from .gaussian import Gaussian, Measurements

__all__ = ["Counts", "Events", "Gaussian", "Measurements", "Statistic"]
