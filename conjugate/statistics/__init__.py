"""Sufficient statistics: weighted, mergeable, and batched over groups."""

from .base import Statistic
from .counts import Counts
from .events import Events
from .gaussian import Gaussian, Measurements
from .maximum import Maximum

__all__ = ["Counts", "Events", "Gaussian", "Maximum", "Measurements", "Statistic"]
