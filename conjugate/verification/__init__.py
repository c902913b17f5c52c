"""Check a model's density, its mode and any sampler's draws against the exact posterior."""

from .checks import Check
from .result import Verification
from .run import verify
from .samplers import SAMPLERS
from .score_tests import Detectable

__all__ = ["SAMPLERS", "Check", "Detectable", "Verification", "verify"]
