"""From a posterior to a decision, and from a goal to a sample size."""

from .association import Independence, independence
from .best import compare, compare_laws
from .events import event_probability
from .evidence import bayes_factor, sensitivity
from .pairs import Contrast, contrast
from .planning import hoeffding_bound, hoeffding_sample_size, sample_size
from .ranks import rank

__all__ = [
    "Contrast",
    "Independence",
    "bayes_factor",
    "compare",
    "compare_laws",
    "contrast",
    "event_probability",
    "hoeffding_bound",
    "hoeffding_sample_size",
    "independence",
    "rank",
    "sample_size",
    "sensitivity",
]
