"""Read a PyMC model into conjugate matches or refusals. Nothing here computes a posterior."""

from .evaluation import evaluate

__all__ = ["evaluate"]
