"""From a posterior to a decision, and from a goal to a sample size."""

from .ab import ABTest, Decision, ab_test
from .association import Independence, independence
from .best import compare
from .events import event_probability
from .evidence import BayesFactor, bayes_factor, sensitivity
from .gaps import Gap
from .pairs import Contrast, contrast
from .planning import hoeffding_bound, hoeffding_sample_size, sample_size
from .ranks import rank
from .standings import standings

__all__ = [
    "ABTest",
    "BayesFactor",
    "Contrast",
    "Decision",
    "Gap",
    "Independence",
    "ab_test",
    "bayes_factor",
    "compare",
    "contrast",
    "event_probability",
    "hoeffding_bound",
    "hoeffding_sample_size",
    "independence",
    "rank",
    "sample_size",
    "sensitivity",
    "standings",
]
