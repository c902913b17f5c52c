"""A/B tests: `visits` reduces the rows, `outcomes` gives the posteriors and their `lifts`, and `decision` advises."""

from .decision import Decision
from .experiment import ABTest, ab_test

__all__ = ["ABTest", "Decision", "ab_test"]
