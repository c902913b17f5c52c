"""Check a model's density, its mode and any sampler's draws against its posterior."""

from .checks import Check
from .result import Verification
from .run import verify
from .samplers import SAMPLERS
from .statistics.sensitivity import Detectable

__all__ = ["SAMPLERS", "Check", "Detectable", "Verification", "verify"]
