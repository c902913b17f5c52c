"""Verification in users' own test suites, and a set of models on which to try a sampler."""

from .assertions import assert_posterior
from .reference_models import REFERENCE_MODELS
from .sampler_check import SamplerCheck, check_sampler

__all__ = ["REFERENCE_MODELS", "SamplerCheck", "assert_posterior", "check_sampler"]
